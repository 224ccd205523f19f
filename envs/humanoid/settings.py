"""The task's settings, and the files that they name."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    FiniteFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from simgym.batched import EnvSettings
from simgym.config import Absolute, OneOrMore, merge
from simgym.errors import SimgymWarning
from simgym.files import Made
from simgym.inputs.hashes import files_in
from simgym.inputs.names import NameOrPath, holds

from .model.robot import PHYSICS_DT, Fidelity, load_robot, robot_files
from .model.robot_map import builtin_robots
from .model.scene import scene_files
from .motions.formats import SUFFIXES
from .motions.generated import GENERATORS
from .motions.hints import Axis, Hints
from .motions.library.listing import ALL_BUILTIN
from .motions.library.loader import Loader
from .motions.library.sources import usable_files
from .motions.skeletons.skeleton import read_skeleton_map
from .rewards import SIZED_REWARDS, HumanoidRewards
from .terminations import SIZED_RULES, HumanoidTerminations

Motion = Annotated[
    str | Path,
    BeforeValidator(lambda name: str(name) if isinstance(name, int | float) else name),
    NameOrPath(lambda: [*GENERATORS, ALL_BUILTIN], kind="motion", is_rival=holds(*SUFFIXES)),
]
RobotName = Annotated[
    str,
    BeforeValidator(lambda name: str(name) if isinstance(name, Path) else name),
    NameOrPath(builtin_robots, kind="robot"),
]
File = Annotated[Path, Absolute(if_exists=True)]
_LENGTHS = {"rewards": (SIZED_REWARDS, "scale"), "terminations": (SIZED_RULES, "metres")}
"""For each section, the terms whose defaults grow with the robot, and the key that does."""
_FORMER_CSV_FPS = 30.0
"""The default that version 0.1.0 wrote into every run and dataset."""


Velocity = tuple[FiniteFloat, FiniteFloat, FiniteFloat]


class HumanoidSettings(EnvSettings):
    """The settings of `simgym/HumanoidTrack-v0`."""

    kept_settings = ("robot",)

    motions: OneOrMore[Motion] = Field(("walk",), min_length=1)
    """The motions to follow: files, folders of them, or built-in names. `builtin` stands for all
    of those."""
    skeleton: File | None = None
    """A YAML map of joint names, for BVH files whose skeleton is not recognised."""
    body_model: File | None = None
    """An SMPL-X or SMPL-H model, or a folder of them, for the true shapes of AMASS's bodies."""
    fps: PositiveFloat | None = None
    """The frames a second of motion files that do not state their rate. By default it is the usual
    one of each format."""
    csv_fps: PositiveFloat | None = None
    """The same for CSV files alone. It goes before `fps`."""
    up: Axis | tuple[float, float, float] | None = None
    """The axis or the direction that is up in files of human motion. By default it is found."""
    wrists: bool = True
    """Whether a human's motion keeps the twist of its forearms. A policy that is older than this
    setting never saw any, and brings false."""
    window_seconds: float | None = Field(None, ge=0.1)
    """Cuts each clip into consecutive windows of these seconds, each of which is a case. A shorter
    clip is one window, and a shorter remainder is dropped."""
    max_clips: PositiveInt | None = None
    """Keeps at most this many of the clips or windows, evenly spread."""
    scene: File | None = None
    """An MJCF file of static surroundings, such as steps, in which the motions keep their
    heights."""
    live: bool = False
    """Whether to follow the frames given to `push_reference`, in place of `motions`."""
    command: Literal["motion", "velocity"] = "motion"
    """With `velocity`, a gait is the reference, in place of `motions`. It follows `velocities`, or
    with none what `set_command` is given."""
    velocities: Literal["changing"] | Annotated[tuple[Velocity, ...], Field(max_length=1000)] = ()
    """A case of 10 s for each [forward, left, turn], in m/s and rad/s. `changing` is 20 cases of
    20 s with random ones, and is the default of simgym's own commands."""
    mirror: bool = False
    """Whether to add each clip's mirror image, after the originals."""
    variations: int = Field(0, ge=0, le=10_000)
    """Adds this many random variations of the clips, up to 10,000. Scoring leaves them out."""
    augment: bool = False
    """Whether training plays ever new random stretches of `motions` in their place: mirrored,
    spliced, retimed, and changed as other people and retargeters would. Scoring does not."""
    rehearse: OneOrMore[Motion] = ()
    """Further motions, which half of the envs play as under `augment`, so that a policy keeps what
    it knows while it learns `motions`. Scoring leaves them out."""
    robot: RobotName = "g1"
    """The robot's built-in name, or the path of its MJCF or URDF file, or of its YAML map."""
    looks: File | None = None
    """A maker's MJCF or URDF file of the same robot, whose meshes videos show. Physics stays
    that of `robot`."""
    physics: Fidelity = "accurate"
    """Scores are taken in `accurate`. For training, `fast` has a longer step, and contact only at
    the soles, between the legs, and where a clip needs it."""
    physics_dt: PositiveFloat | None = None
    """The seconds of a physics step, by default 0.005 for `accurate` and 0.01 for `fast`. It must
    divide 0.02, and be at most 0.005 for `accurate`."""
    start: Literal["adaptive", "uniform", "first"] = "adaptive"
    """Episodes start at frames that favour the parts that fail (`adaptive`), at any frame
    (`uniform`), or at a clip's `first`."""
    start_noise: float = Field(1.0, ge=0, le=10)
    """Scales the noise on the starting state. At 1, its standard deviations are 0.02 rad and
    0.2 rad/s on the joints, and 0.05 m/s and 0.1 rad/s on a G1's pelvis."""
    episode_seconds: PositiveFloat = 10.0
    """An episode from a sampled frame lasts at most this many seconds."""
    future_frames: OneOrMore[Annotated[int, Field(ge=0, le=500)]] = Field((1, 6, 14), min_length=1)
    """The reference frames that are observed, counted from the current one. A frame is 20 ms."""
    action_scale: PositiveFloat = 0.5
    """The share of each motor's torque limit that an action of 1 adds."""
    rewards: HumanoidRewards = HumanoidRewards()
    """The reward terms by name: changes to the built-in ones, and functions of yours."""
    terminations: HumanoidTerminations = HumanoidTerminations()
    """The rules that end an episode as a failure, by name. Scoring always has the defaults."""

    @property
    def is_streamed(self) -> bool:
        """Whether the reference comes from the caller, as the episode goes."""
        return self.live or (self.command == "velocity" and not self.velocities)

    @model_validator(mode="after")
    def _keep_accurate_accurate(self) -> Self:
        if self.physics == "accurate" and (self.physics_dt or 0) > PHYSICS_DT["accurate"]:
            raise ValueError(
                f"physics=accurate needs a physics_dt of at most {PHYSICS_DT['accurate']}"
            )
        return self

    @model_validator(mode="after")
    def _keep_motions_in_their_scene(self) -> Self:
        for key, off in (("variations", "0"), ("augment", "false"), ("rehearse", "[]")):
            if self.scene and getattr(self, key):
                raise ValueError(
                    f"with {key}, footsteps move, and would miss the scene. Set {key}={off}"
                )
        return self

    @model_validator(mode="after")
    def _follow_one_kind_of_command(self) -> Self:
        if self.command == "motion" and self.velocities:
            raise ValueError("velocities need command=velocity")
        has_files = any(name not in (*GENERATORS, ALL_BUILTIN) for name in self.motions)
        if self.command == "velocity" and has_files:
            raise ValueError(
                "command=velocity plays no files. Set motions=stand, or for them command=motion"
            )
        return self

    @model_validator(mode="before")
    @classmethod
    def _leave_lengths_to_the_robot(cls, given: Any) -> Any:
        """The default lengths are the G1's. For the user's robot they are stored as null, so that
        they can be told from metres that the user gave."""
        if not isinstance(given, dict) or not (nulls := _null_lengths(given)):
            return given
        return merge(nulls, {k: v for k, v in given.items() if k not in nulls or v is not None})

    @classmethod
    def file_settings(cls) -> tuple[str, ...]:
        """No result depends on `looks`, so that file may change or go."""
        return tuple(key for key in super().file_settings() if key != "looks")

    @classmethod
    def own_terminations(cls, values: Mapping[str, Any]) -> dict[str, Any] | None:
        nulls = _null_lengths(values).get("terminations", {})
        return merge(super().own_terminations(values) or {}, nulls)

    @classmethod
    def comparable(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        filled = copy.deepcopy(dict(values))
        filled["csv_fps"] = values.get("csv_fps") or _FORMER_CSV_FPS
        for section, (names, key) in _LENGTHS.items():
            terms, defaults = filled.get(section), cls.default_terms(section) or {}
            for name in names if isinstance(terms, dict) else ():
                if isinstance(term := filled[section].get(name), dict) and term.get(key) is None:
                    term[key] = defaults[name][key]
        return filled

    def hints(self) -> Hints:
        """Gather what these settings say of the motions' files."""
        skeleton = read_skeleton_map(self.skeleton) if self.skeleton else None
        given = Hints(skeleton, self.body_model, self.csv_fps, self.fps, self.up)
        return given._replace(scene=self.scene, wrists=self.wrists)

    def loader(self, start: float = 0.0, end: float | None = None) -> Loader:
        """Make what turns the motions' files into this robot's clips, between these seconds."""
        return Loader(load_robot(self.robot), self.hints()._replace(start=start, end=end))

    def files_of(self, key: str) -> Sequence[Path | str | Made]:
        # What there is to say about the files is said when they are loaded.
        with warnings.catch_warnings(action="ignore", category=SimgymWarning):
            if key in ("motions", "rehearse"):
                return usable_files(getattr(self, key), self.loader, self.num_threads)
            if key == "robot":
                return robot_files(self.robot)
        if key == "scene" and self.scene:
            return scene_files(self.scene)
        if key == "body_model" and self.body_model:
            return files_in(self.body_model, (".npz", ".pkl"))
        return super().files_of(key)


def _null_lengths(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return null for each length that grows with the robot, unless that is a built-in one."""
    if isinstance(robot := values.get("robot", "g1"), str) and robot in builtin_robots():
        return {}
    return {part: {name: {key: None} for name in names} for part, (names, key) in _LENGTHS.items()}
