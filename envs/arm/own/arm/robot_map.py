"""An arm's map: the model's file, and whatever is not to be inferred from it."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from simgym.config import Config, OneOrMore
from simgym.errors import errors_prefixed
from simgym.files import read_yaml
from simgym.robots.maps import MAP_SUFFIXES

from ...model.geometry import MAX_JOINTS

MIN_JOINTS = 5
Vector = tuple[float, float, float]
Length = Annotated[float, Field(ge=0.001, le=0.5)]


class ArmMap(Config):
    """Lengths are in metres. Vectors are in the frame of the body that the last joint turns."""

    model: str
    """The MJCF or URDF file, from the map's folder."""
    joints: tuple[str, ...] | None = Field(
        default=None, min_length=MIN_JOINTS, max_length=MAX_JOINTS
    )
    """The arm's hinges, from the base. Any other joint above the hand is held still."""
    fingers: OneOrMore[str] | None = None
    """The joints that drive the gripper. Its other joints follow their couplings."""
    approach: Vector | None = None
    """The way that the fingers point."""
    closing: Vector | None = None
    """The line along which they move."""
    tool: Vector | None = None
    """The point at which they meet."""
    stroke: Length | None = None
    """The gap between open fingers."""
    tip: Length | None = None
    """How far the fingers reach past the tool point."""
    palm: Length | None = None
    """How far behind the tool point the hand begins."""
    finger_size: tuple[Length, Length] | None = None
    """A fingertip's thickness and width."""
    force: float | None = Field(default=None, ge=1, le=500)
    """The newtons with which both fingers together squeeze."""
    speed: float | None = Field(default=None, ge=0.1, le=4)
    """The speed limit of the joints, in rad/s."""
    heading: float | None = Field(default=None, ge=-360, le=360)
    """The degrees by which the model is turned about z, so that it faces +x."""
    posture: tuple[float, ...] | None = None
    """The joints' angles in radians with the tool pointing down in front of the arm."""

    def chosen(self, key: str, inferred: Any) -> Any:
        """Return the value of `key` if the map has one, and else `inferred`."""
        return inferred if (given := getattr(self, key)) is None else given


def read_map(path: Path) -> tuple[ArmMap, Path]:
    """Return the map at `path`, or an empty one if that is a model, and the model's path."""
    if path.suffix.lower() not in MAP_SUFFIXES:
        return ArmMap(model=path.name), path
    entries = read_yaml(path)
    with errors_prefixed(path):
        given = ArmMap.parse(entries)
    return given, path.parent / Path(given.model.replace("\\", "/")).expanduser()
