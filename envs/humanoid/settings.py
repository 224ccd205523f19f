"""The task's settings, and the files that they name."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from simgym.batched import EnvSettings
from simgym.config import Absolute, OneOrMore
from simgym.errors import SimgymWarning
from simgym.files import Made
from simgym.inputs.hashes import files_in
from simgym.inputs.names import NameOrPath, holds

from .model.robot import PHYSICS_DT, Fidelity, robot_files
from .model.robot_map import builtin_robots
from .motions.generated import GENERATORS
from .motions.hints import Hints
from .motions.skeleton import read_skeleton_map
from .motions.sources import ALL_BUILTIN, SUFFIXES, expand, is_builtin
from .rewards import HumanoidRewards
from .terminations import HumanoidTerminations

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
    csv_fps: PositiveFloat | None = None
    """The frames a second of CSV files, which do not state their rate."""
    live: bool = False
    """Whether to follow the frames given to `push_reference`, in place of `motions`."""
    mirror: bool = False
    """Whether to add each clip's mirror image, after the originals."""
    variations: int = Field(0, ge=0, le=10_000)
    """Adds this many random variations of the clips, up to 10,000. Scoring leaves them out."""
    robot: RobotName = "g1"
    """The robot's built-in name, or the path of its MJCF or URDF file, or of its YAML map."""
    physics: Fidelity = "accurate"
    """Scores are taken in `accurate`. For training, `fast` has a longer step, and contact only at
    the soles and between the legs."""
    physics_dt: PositiveFloat | None = None
    """The seconds of a physics step, by default 0.005 for `accurate` and 0.01 for `fast`. It must
    divide 0.02, and be at most 0.005 for `accurate`."""
    start: Literal["adaptive", "uniform", "first"] = "adaptive"
    """Episodes start at frames that favour the parts that fail (`adaptive`), at any frame
    (`uniform`), or at a clip's `first`."""
    start_noise: float = Field(1.0, ge=0, le=10)
    """Scales the noise on the starting state. At 1, its standard deviations are 0.02 rad and
    0.2 rad/s on the joints, and 0.05 m/s and 0.1 rad/s on the pelvis."""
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

    @model_validator(mode="after")
    def _keep_accurate_accurate(self) -> Self:
        if self.physics == "accurate" and (self.physics_dt or 0) > PHYSICS_DT["accurate"]:
            raise ValueError(
                f"physics=accurate needs a physics_dt of at most {PHYSICS_DT['accurate']}"
            )
        return self

    def hints(self) -> Hints:
        """Gather what these settings say of the motions' files."""
        skeleton = read_skeleton_map(self.skeleton) if self.skeleton else None
        return Hints(skeleton, self.body_model, self.csv_fps)

    def files_of(self, key: str) -> Sequence[Path | str | Made]:
        # What there is to say about the files is said when they are loaded.
        with warnings.catch_warnings(action="ignore", category=SimgymWarning):
            if key == "motions":
                return [f for m in self.motions for f in ([m] if is_builtin(m) else expand([m]))]
            if key == "robot":
                return robot_files(self.robot)
        if key == "body_model" and self.body_model:
            return files_in(self.body_model, (".npz", ".pkl"))
        return super().files_of(key)
