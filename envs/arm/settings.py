"""The settings of the arm's tasks."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from simgym.batched import EnvSettings
from simgym.config import AbsolutePath, merge
from simgym.files import Made
from simgym.inputs.names import is_typed
from simgym.terms import Reward, Rewards, Termination, Terminations

from .language.lexicon import Lexicon
from .language.reading import read
from .model.geometry import MAX_BINS
from .model.kinds import MAX_KINDS
from .own.settings import (
    CELL_KEYS,
    AreaSettings,
    BinSettings,
    CameraSettings,
    ConveyorSettings,
    ObjectSettings,
    read_cell,
)

MAX_PHYSICS_DT = 0.01
_lexicon = cache(Lexicon)


class OutcomeReward(Reward):
    """The reward at the end of an episode. A time-out has none."""

    success: float = 1.0
    """This is the term's value on the step that succeeds."""
    failure: float = -0.5
    """This is its value on a step at which any termination, such as a user's, ends the episode."""


class ArmRewards(Rewards):
    """The arm's built-in reward terms. `rewards.py` has a function for each."""

    progress: Reward | None = Reward(weight=1.0)
    """It rewards the step's change in progress, which counts 1 for each object in its bin."""
    outcome: OutcomeReward | None = OutcomeReward(weight=1.0)
    """It rewards a success and penalises a failure."""


class OutOfReach(Termination):
    """A wanted object has left the box that the tool can reach."""

    margin: float = 0.025
    """The object's centre may lie this far outside the box, in metres."""


class ArmTerminations(Terminations):
    """The arm's built-in rules of failure. `terminations.py` has a function for each.

    An episode that breaks a removed or loosened rule goes on, but can no longer succeed.
    """

    wrong_bin: Termination | None = Termination()
    """A wanted object has come to rest in another bin than its own."""
    wrong_object: Termination | None = Termination()
    """An object that the instruction does not name has come to rest in a bin."""
    lost: OutOfReach | None = OutOfReach()
    """A wanted object lies out of reach on the table."""
    missed: OutOfReach | None = OutOfReach()
    """The belt has carried a wanted object out of reach."""
    collision: Termination | None = Termination()
    """The robot or an object has touched the conveyor's wall, in any physics step."""


class ArmSettings(EnvSettings):
    """The settings of Pick, Sort and Conveyor."""

    kept_settings = ("robot", "objects")

    cell: AbsolutePath | None = None
    """A YAML file that holds any of the next six settings. Its paths are from its own folder."""
    robot: AbsolutePath | None = None
    """An arm's MJCF or URDF file with its gripper, or its YAML map. By default, the UR5e."""
    objects: dict[str, ObjectSettings] | None = Field(None, min_length=1, max_length=MAX_KINDS)
    """The kinds of object, by name. By default, cubes, cylinders and balls in six colours."""
    bins: dict[str, BinSettings] | None = Field(None, min_length=1, max_length=MAX_BINS)
    """The bins, by name. By default, a white, a black and a brown one that change places."""
    area: AreaSettings | None = None
    """Where objects lie on the table. By default, it follows from the arm's reach and the bins."""
    conveyor: ConveyorSettings | None = None
    """The belt's place and speed. Only Conveyor has one."""
    cameras: dict[Literal["image", "wrist_image"], CameraSettings] | None = None
    """Where the cameras are. By default, one sees the whole cell, and one the fingers."""
    obs: Literal["pixels", "state"] = "pixels"
    """The policy observes two cameras with `pixels`, and the objects' poses with `state`."""
    action: Literal["cartesian", "joint"] = "cartesian"
    """An action moves the tool's target with `cartesian`, and each joint's target with `joint`."""
    difficulty: Literal["normal", "hard"] = "normal"
    """`hard` has two couples of objects that touch, twins of different sizes, and instructions that
    take reasoning. Pick and Conveyor then have 4 or 5 objects."""
    layout: Literal["random", "repeated"] = "random"
    """`repeated` puts objects at six stations on the table, or three or four on the belt, with 1 mm
    of noise. The belt's speed, the wall and the arm's start are then fixed too."""
    split: Literal["train", "unseen"] = "train"
    """`unseen` has the wordings and the colour-and-shape pairs that `train` never has."""
    instruction: str | None = None
    """Every episode gets this instruction, and a scene that it fits. By default, each episode draws
    its own."""
    image_size: int = Field(96, ge=8, le=1024)
    """Both cameras' square images have this side, from 8 to 1,024 pixels."""
    depth: bool = False
    """Whether both cameras also give a depth image, in metres. It needs `obs=pixels`."""
    segmentation: bool = False
    """Whether both cameras also give an image of segment ids. It needs `obs=pixels`."""
    renderer: Literal["raycast", "mujoco"] = "raycast"
    """This renders the observed images. `mujoco` uses OpenGL, one env after another. Without a
    display, it needs `MUJOCO_GL` set to `osmesa` or `egl`."""
    episode_seconds: PositiveFloat | None = Field(None, le=1e6)
    """This replaces the task's time limit, in seconds. That is 40 s for Sort and 10 s for the
    others, and scoring always uses it."""
    render_size: tuple[PositiveInt, PositiveInt] = (960, 540)
    """Video frames have this width and height, in pixels."""
    physics_dt: PositiveFloat = Field(MAX_PHYSICS_DT, le=MAX_PHYSICS_DT)
    """A physics step lasts this many seconds. It must divide 0.1 s, and be at most 0.01 s."""
    rewards: ArmRewards = ArmRewards()
    """These are the reward terms by name: changes to the built-in ones, and functions of yours."""
    terminations: ArmTerminations = ArmTerminations()
    """These rules end an episode as a failure, by name. Scoring always uses the defaults."""

    @property
    def lexicon(self) -> Lexicon:
        """The words of this cell's instructions."""
        return _lexicon_of(self.objects, self.bins)

    @model_validator(mode="before")
    @classmethod
    def _read_cell(cls, given: Any) -> Any:
        """Put the content of `cell` in its place. It replaces the cell that a run was trained in,
        and the user's own settings change it."""
        if not (isinstance(given, Mapping) and isinstance(given.get("cell"), str | Path)):
            return given
        entries = read_cell(Path(given["cell"]).expanduser())
        own = [key for key in CELL_KEYS if is_typed(key) or not is_typed("cell")]
        typed = {key: given[key] for key in own if given.get(key) is not None}
        return {**given, **dict.fromkeys(("cell", *CELL_KEYS)), **merge(entries, typed)}

    @field_validator("objects", "bins", mode="before")
    @classmethod
    def _have_text_names(cls, given: Any, info: ValidationInfo) -> Any:
        """A part's number is a name too. A bin needs no settings, and null removes an object."""
        if not isinstance(given, Mapping):
            return given
        named = {str(name) if type(name) is int else name: one for name, one in given.items()}
        if info.field_name == "bins":
            return {name: {} if one is None else one for name, one in named.items()}
        return {name: one for name, one in named.items() if one is not None}

    @field_validator("objects", "bins")
    @classmethod
    def _have_clear_names(cls, named: Any, info: ValidationInfo) -> Any:
        _lexicon_of(
            *((named, None) if info.field_name == "objects" else (None, named))
        ).require_clear()
        return named

    @field_validator("instruction")
    @classmethod
    def _is_readable(cls, text: str | None, info: ValidationInfo) -> str | None:
        if text is not None and {"objects", "bins"} <= info.data.keys():
            read(text, _lexicon_of(info.data["objects"], info.data["bins"]))
        return text

    @classmethod
    def binding(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """A policy knows its objects and bins by their names. It may be tried on others of those
        names, in other places, and on any belt."""
        free = {key: value for key, value in values.items() if key not in CELL_KEYS}
        names = {key: sorted(values.get(key) or ()) or None for key in ("objects", "bins")}
        return free | names | {"robot": values.get("robot")}

    def file_values(self) -> dict[str, Any]:
        meshes = {
            f"objects.{name}.mesh": one.mesh
            for name, one in (self.objects or {}).items()
            if one.mesh
        }
        return {"robot": self.robot, **meshes}

    def files_of(self, key: str) -> Sequence[Path | str | Made]:
        if key == "robot" and self.robot:
            from .own.arm.source import arm_files

            return arm_files(Path(self.robot))
        return [Path(name) for name in [self.file_values().get(key)] if name]

    @model_validator(mode="after")
    def _has_cameras(self) -> Self:
        if self.obs == "state" and (self.depth or self.segmentation):
            raise ValueError("depth and segmentation need obs=pixels")
        return self


def _lexicon_of(objects: Mapping[str, Any] | None, bins: Mapping[str, Any] | None) -> Lexicon:
    return _lexicon(tuple(sorted(objects or ())), tuple(sorted(bins or ())))
