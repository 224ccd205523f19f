"""The settings of the arm's tasks."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from simgym.batched import EnvSettings

from .language.reading import read

MAX_PHYSICS_DT = 0.01


class ArmSettings(EnvSettings):
    obs: Literal["pixels", "state"] = "pixels"
    action: Literal["cartesian", "joint"] = "cartesian"
    difficulty: Literal["normal", "hard"] = "normal"
    """`hard` has objects that touch, look-alikes, and instructions that take reasoning."""
    layout: Literal["random", "repeated"] = "random"
    """`repeated` feeds objects at a few recurring poses."""
    split: Literal["train", "unseen"] = "train"
    """`unseen` has the wordings and the colour-and-shape pairs that `train` never has."""
    instruction: str | None = None
    """Every episode gets this instruction, and a scene that it fits."""
    image_size: int = Field(96, ge=8, le=1024)
    """The side of both cameras' square images."""
    depth: bool = False
    segmentation: bool = False
    renderer: Literal["raycast", "mujoco"] = "raycast"
    """What draws the observed images. `mujoco` needs OpenGL."""
    episode_seconds: PositiveFloat | None = Field(None, le=1e6)
    """Replaces the task's time limit."""
    render_size: tuple[PositiveInt, PositiveInt] = (960, 540)
    physics_dt: PositiveFloat = Field(MAX_PHYSICS_DT, le=MAX_PHYSICS_DT)

    @field_validator("instruction")
    @classmethod
    def _is_readable(cls, text: str | None) -> str | None:
        if text is not None:
            read(text)
        return text

    @model_validator(mode="after")
    def _has_cameras(self) -> Self:
        if self.obs == "state" and (self.depth or self.segmentation):
            raise ValueError("depth and segmentation need obs=pixels")
        return self
