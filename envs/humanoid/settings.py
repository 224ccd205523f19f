"""The settings of `simgym/HumanoidTrack-v0`."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    field_validator,
    model_validator,
)

from simgym.batched import EnvSettings
from simgym.config import Config, OneOrMore, merge
from simgym.errors import SimgymWarning
from simgym.inputs.hashes import files_in
from simgym.inputs.names import holds, one_meaning

from .model.robot import PHYSICS_DT, Fidelity
from .model.robot_files import robot_files
from .model.robot_map import builtin_robots
from .motions.generated import GENERATORS
from .motions.sources import ALL_BUILTIN, SUFFIXES, expand, is_builtin
from .motions.table import DEFAULT_FPS

Motion = Annotated[
    str | Path, BeforeValidator(lambda name: str(name) if isinstance(name, int | float) else name)
]


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


class Term(Config):
    """A reward of `weight * exp(-(error / scale)^2)`."""

    weight: float
    scale: PositiveFloat


class Rewards(Config):
    """The tracking terms are in the order in which `tracking.py` measures their errors."""

    links: Term = Term(weight=0.25, scale=0.06)
    """Root-mean-square link error in the pelvis frame, in metres."""
    feet: Term = Term(weight=0.2, scale=0.1)
    """The ankles' height, and their place under the pelvis in the heading frame, in metres."""
    joints: Term = Term(weight=0.1, scale=0.25)
    """Root-mean-square joint error, in radians."""
    orientation: Term = Term(weight=0.15, scale=0.3)
    """The angle between the pelvis and the reference's, heading included, in radians."""
    velocity: Term = Term(weight=0.2, scale=0.6)
    """The pelvis's linear velocity, each in its own heading frame, in m/s."""
    spin: Term = Term(weight=0.05, scale=2.5)
    """The pelvis's angular velocity, in rad/s."""
    position: Term = Term(weight=0.05, scale=0.3)
    """The pelvis's place in the world, in metres."""
    travel: Term = Term(weight=0.0, scale=0.5)
    """The error in the last two seconds' travel, as a share of the error that fails an episode."""
    action_rate: NonNegativeFloat = 0.5
    """A penalty on the mean squared change of the action."""

    @model_validator(mode="before")
    @classmethod
    def _keep_defaults(cls, values: Any) -> Any:
        """Let `rewards.links.weight=1` leave the term's scale as it is."""
        terms = {
            name: field.default.model_dump()
            for name, field in cls.model_fields.items()
            if isinstance(field.default, Term)
        }
        return merge(terms, values) if isinstance(values, dict) else values


class HumanoidSettings(EnvSettings):
    motions: OneOrMore[Motion] = Field(("walk",), min_length=1)
    """Motion files, folders of them, or built-in names. `builtin` is all of those."""
    skeleton: Path | None = None
    """A YAML map of joint names, for BVH files whose naming is not recognised."""
    body_model: Path | None = None
    """An SMPL-X or SMPL-H model, or a folder of them, for the true shapes of AMASS's bodies."""
    csv_fps: PositiveFloat = DEFAULT_FPS
    """The frame rate of CSV files, which do not give theirs."""
    live: bool = False
    """Follow frames given to `push_reference`, in place of `motions`."""
    mirror: bool = False
    """Adds each clip's mirror image, after the originals."""
    variations: int = Field(0, ge=0, le=10_000)
    """Adds this many random variations of the clips, for training."""
    robot: Annotated[str, BeforeValidator(_as_text)] = "g1"
    """A built-in name, or the path of a robot's YAML map or of the model beside it."""
    physics: Fidelity = "accurate"
    """`fast` is for training: a longer step, and contact only at the soles and between the legs."""
    physics_dt: PositiveFloat | None = None
    """Seconds a physics step. By default 0.005 for `accurate` and 0.01 for `fast`."""
    start: Literal["adaptive", "uniform", "first"] = "adaptive"
    """Where episodes start: favouring parts that fail, at any frame, or at a clip's first."""
    start_noise: float = Field(1.0, ge=0, le=10)
    """Scales the noise on the starting state."""
    episode_seconds: PositiveFloat = 10.0
    """The longest an episode from a sampled frame lasts."""
    future_frames: OneOrMore[Annotated[int, Field(ge=0, le=500)]] = Field((1, 6, 14), min_length=1)
    """Which reference frames are observed, counted from the current one."""
    action_scale: PositiveFloat = 0.5
    """The share of each motor's torque limit that an action of 1 adds."""
    rewards: Rewards = Rewards()

    @field_validator("motions")
    @classmethod
    def _name_one_motion(cls, motions: tuple[str | Path, ...]) -> tuple[str | Path, ...]:
        meanings = "motion", [*GENERATORS, ALL_BUILTIN], holds(*SUFFIXES), "motions"
        return tuple(one_meaning(m, *meanings) if isinstance(m, str) else m for m in motions)

    @field_validator("robot")
    @classmethod
    def _name_one_robot(cls, name: str) -> str:
        return one_meaning(name, "robot", builtin_robots(), Path.is_file, "robot")

    @model_validator(mode="after")
    def _keep_accurate_accurate(self) -> Self:
        if self.physics == "accurate" and (self.physics_dt or 0) > PHYSICS_DT["accurate"]:
            raise ValueError(
                f"physics=accurate needs a physics_dt of at most {PHYSICS_DT['accurate']}"
            )
        return self

    @classmethod
    def file_settings(cls) -> tuple[str, ...]:
        return (*super().file_settings(), "motions", "skeleton", "body_model", "robot")

    def files_of(self, key: str) -> Sequence[Path | str]:
        # What there is to say about the files is said when they are loaded.
        with warnings.catch_warnings(action="ignore", category=SimgymWarning):
            if key == "motions":
                return [f for m in self.motions for f in ([m] if is_builtin(m) else expand([m]))]
            if key == "robot":
                return robot_files(self.robot)
        if key == "body_model" and self.body_model:
            return files_in(self.body_model.expanduser(), (".npz", ".pkl"))
        return super().files_of(key)

    def anchored(self) -> Self:
        def anchor(path: str | Path) -> str | Path:
            # A name that is no path stays as it is, so that its error can suggest a built-in one.
            found = Path(path).expanduser()
            return found.absolute() if path and found.exists() and not is_builtin(path) else path

        motions = tuple(anchor(motion) for motion in self.motions)
        files = {
            key: anchor(path) for key in ("skeleton", "body_model") if (path := getattr(self, key))
        }
        robot = self.robot if self.robot in builtin_robots() else str(anchor(self.robot))
        return self.model_copy(update={"motions": motions, "robot": robot, **files})
