"""The settings of the arm's tasks."""

from typing import Literal, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from simgym.terms import Reward, Rewards, Termination, Terminations

from .language.reading import read
from .language.words import as_bytes
from .own.cell_settings import CellSettings, lexicon_of

MAX_PHYSICS_DT = 0.01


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
    wrong_turn: Termination | None = Termination()
    """An object has come to rest in its bin before one that was to go first."""
    lost: OutOfReach | None = OutOfReach()
    """A wanted object lies out of reach on the table."""
    missed: OutOfReach | None = OutOfReach()
    """The belt has carried a wanted object out of reach."""
    collision: Termination | None = Termination()
    """The robot or an object has touched the conveyor's wall, in any physics step."""


class ArmSettings(CellSettings):
    """The settings of Pick, Sort and Conveyor."""

    obs: Literal["pixels", "state"] = "pixels"
    """The policy observes two cameras with `pixels`, and the objects' poses with `state`."""
    action: Literal["cartesian", "joint"] = "cartesian"
    """An action moves the tool's target with `cartesian`, and each joint's target with `joint`."""
    difficulty: Literal["normal", "hard", "reasoning"] = "normal"
    """`hard` has two couples of objects that touch, twins of different sizes, and instructions by
    size, place or exception. Pick and Conveyor then have 4 or 5 objects. `reasoning` has 5 or 6,
    and instructions that take several steps of thought. It is for Pick and Sort."""
    layout: Literal["random", "repeated"] = "random"
    """`repeated` puts objects at six stations on the table, or three or four on the belt, with 1 mm
    of noise. The belt's speed, the wall and the arm's start are then fixed too."""
    split: Literal["train", "unseen"] = "train"
    """`unseen` has the wordings and the colour-and-shape pairs that `train` never has. Under
    `reasoning`, it also has other pairs of skills."""
    instruction: str | None = None
    """Every episode gets this text. With no `goal`, text in the grammar is its own goal, and other
    text can be played but not scored. By default, each episode draws its own."""
    goal: str | None = None
    """An order in the grammar, which decides success. Every episode gets a scene that it fits. It
    is the instruction too, where none is given."""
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

    @field_validator("instruction")
    @classmethod
    def _is_text(cls, text: str | None) -> str | None:
        if text is not None:
            as_bytes(text)
        return text

    @field_validator("goal")
    @classmethod
    def _is_readable(cls, text: str | None, info: ValidationInfo) -> str | None:
        if text is not None and {"objects", "bins"} <= info.data.keys():
            read(text, lexicon_of(info.data["objects"], info.data["bins"]))
        return text

    @model_validator(mode="after")
    def _has_cameras(self) -> Self:
        if self.obs == "state" and (self.depth or self.segmentation):
            raise ValueError("depth and segmentation need obs=pixels")
        if self.difficulty == "reasoning" and (self.objects or self.bins):
            raise ValueError("difficulty=reasoning needs the built-in objects and bins")
        return self
