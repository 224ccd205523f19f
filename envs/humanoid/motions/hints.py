"""What a user says of motion files, where the files do not say it themselves."""

from pathlib import Path
from typing import Literal, NamedTuple

from .skeletons.skeleton import SkeletonMap

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]


class Hints(NamedTuple):
    """The options of `simgym retarget`, and the env's settings that match them."""

    skeleton: SkeletonMap | None = None
    body_model: Path | None = None
    csv_fps: float | None = None
    """The rate of tables that state none. It goes before `fps`."""
    fps: float | None = None
    """The rate of any file that states none."""
    up: Axis | tuple[float, float, float] | None = None
    """The direction that is up in a human's motion."""
    start: float = 0.0
    end: float | None = None
    """The part of the source to keep, in its seconds."""
    scene: Path | None = None
    """The MJCF file of the surroundings, in which a motion keeps its heights."""
    wrists: bool = True
    """Whether a human's wrists keep their twist, and any bend that a further joint holds."""
