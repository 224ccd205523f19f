"""The settings of the driving task."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from simgym.batched import EnvSettings
from simgym.config import OneOrMore
from simgym.files import Made
from simgym.inputs.names import NameOrPath, holds

from .generated.names import GROUPS, NAMES
from .model.optics import FIELD
from .recorded.recording import SUFFIXES
from .rewards import DriveRewards
from .terminations import DriveTerminations

CameraName = Literal["front_left", "front", "front_right", "rear_left", "rear_right", "rear"]
Side = Annotated[int, Field(ge=8, le=1024)]


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path | int) else value


Text = Annotated[str, BeforeValidator(_as_text)]
SceneName = Annotated[
    Text, NameOrPath(lambda: [*NAMES, *GROUPS], kind="scene", is_rival=holds(*SUFFIXES))
]


class DriveSettings(EnvSettings):
    """The settings of `simgym/Drive-v0`."""

    scenes: OneOrMore[SceneName] = Field(("all",), min_length=1)
    """These are names of families or showcases, recordings, or folders of recordings. `all` stands
    for the thirteen families, `towns` for the six that draw a whole map, and `showcases` for the
    five showcases. Each episode draws one family or file,
    with equal probability."""
    obs: Literal["camera", "state"] = "camera"
    """The policy observes the part `image` with `camera`, and `road` and `users` with `state`."""
    action: Literal["control", "trajectory"] = "control"
    """With `control`, an action is the acceleration and the steering for 0.1 s. With `trajectory`,
    it is five waypoints, which are followed for 0.5 s."""
    navigation: bool = True
    """Whether the policy also observes the parts `route` and `delay`."""
    cameras: OneOrMore[CameraName] = Field(
        ("front_left", "front", "front_right"), min_length=1, max_length=6
    )
    """These cameras stand side by side in `image`, from left to right. There are also `rear_left`,
    `rear_right` and `rear`."""
    past_frames: int = Field(1, ge=0, le=6)
    """`image` has this many earlier frames, up to 6, half a second apart, below the present one."""
    image_size: tuple[Side, Side] = (96, 48)
    """One camera has this width and height, each from 8 to 1,024 pixels."""
    vehicles: int | None = Field(None, ge=0, le=1000)
    """`multilane` has this many other vehicles, up to 1,000. By default it has 2 to 5 a lane."""
    ego: Text | None = None
    """The ego is the recorded car with this id, or with `own` the car that made the recording. By
    default, each episode draws one of the valid cars."""
    traffic: Literal["replay", "reactive", "generated"] = "replay"
    """With `replay`, recorded vehicles follow their logs. With `reactive`, they drive their logged
    paths at up to their logged top speed, and stop for signals and for whoever is in their way.
    With `generated`, each episode draws its own route and traffic on a file's map."""
    expert: Literal["rules", "log", "blind"] = "rules"
    """The expert drives by `rules`. With `log` it follows the recorded ego, where there is one.
    With `blind` it keeps its lane, and ignores road users, lights and signs."""
    rewards: DriveRewards = DriveRewards()
    """These change or remove the built-in reward terms by name, or add functions of yours."""
    terminations: DriveTerminations = DriveTerminations()
    """These change or remove the rules that end an episode, or add functions of yours. Scoring
    always uses the defaults."""
    render_size: tuple[PositiveInt, PositiveInt] = (960, 540)
    """Video frames have this width and height, in pixels."""

    def files_of(self, key: str) -> Sequence[Path | str | Made]:
        if key != "scenes":
            return super().files_of(key)
        files: list[Path | str] = []
        for name in self.scenes:
            if name in NAMES or name in GROUPS:
                files.append(name)
            else:  # The readers' libraries take a second to import.
                from .files import usable_files

                files += usable_files(Path(name).expanduser(), self.traffic)
        return files

    @property
    def vertical_field(self) -> float:
        """One camera's vertical field of view, in degrees."""
        width, height = self.image_size
        return math.degrees(2 * math.atan(math.tan(math.radians(FIELD / 2)) * height / width))
