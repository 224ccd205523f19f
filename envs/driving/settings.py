"""The settings of the driving task."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, field_validator

from simgym.batched import EnvSettings
from simgym.config import OneOrMore
from simgym.errors import UserError
from simgym.inputs.hashes import files_in
from simgym.inputs.names import holds, one_meaning

from .generated.names import GROUPS, NAMES
from .model.optics import FIELD

CameraName = Literal["front_left", "front", "front_right", "rear_left", "rear_right", "rear"]
Side = Annotated[int, Field(ge=8, le=1024)]
_SUFFIXES = (".xml", ".json", ".parquet")


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path | int) else value


Text = Annotated[str, BeforeValidator(_as_text)]


def _recorded_files(path: Path) -> list[Path]:
    """A recording, or those in a folder that can be used, each with any map beside it."""
    from .recorded.argoverse import map_beside  # these take a second to import
    from .recorded.files import read_recording

    files = []
    for file in files_in(path, _SUFFIXES):
        with suppress(UserError):
            if file != path:
                read_recording(file)  # which is kept for the env
            files += [file, map_beside(file)] if file.suffix.lower() == ".parquet" else [file]
    return files


class DriveSettings(EnvSettings):
    scenes: OneOrMore[Text] = Field(("all",), min_length=1)
    """Names of families or showcases, recordings, or folders of them."""
    obs: Literal["camera", "state"] = "camera"
    action: Literal["control", "trajectory"] = "control"
    cameras: OneOrMore[CameraName] = Field(
        ("front_left", "front", "front_right"), min_length=1, max_length=6
    )
    """From left to right in `image`."""
    past_frames: int = Field(1, ge=0, le=6)
    """Half a second apart, below the present one."""
    image_size: tuple[Side, Side] = (96, 48)
    """One camera's width and height."""
    vehicles: int | None = Field(None, ge=0, le=1000)
    """How many others there are in `multilane`. By default, 2 to 5 a lane."""
    ego: Text | None = None
    """The id of the recorded car to drive, or `own` for the recording one. By default, any."""
    traffic: Literal["replay", "reactive"] = "replay"
    """Whether recorded vehicles follow their logs, or drive their logged paths and react."""
    expert: Literal["rules", "log", "blind"] = "rules"
    """`log` follows the recorded ego where there is one. `blind` ignores users and signals."""
    render_size: tuple[PositiveInt, PositiveInt] = (960, 540)

    @field_validator("scenes")
    @classmethod
    def _mean_one_thing(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        builtins, is_rival = [*NAMES, *GROUPS], holds(*_SUFFIXES)
        return tuple(one_meaning(name, "scene", builtins, is_rival, "scenes") for name in names)

    @classmethod
    def file_settings(cls) -> tuple[str, ...]:
        return (*super().file_settings(), "scenes")

    def files_of(self, key: str) -> Sequence[Path | str]:
        if key != "scenes":
            return super().files_of(key)
        files: list[Path | str] = []
        for name in self.scenes:
            is_builtin = name in NAMES or name in GROUPS
            files += [name] if is_builtin else _recorded_files(Path(name).expanduser())
        return files

    @property
    def vertical_field(self) -> float:
        """A camera's, in degrees."""
        width, height = self.image_size
        return math.degrees(2 * math.atan(math.tan(math.radians(FIELD / 2)) * height / width))

    def anchored(self) -> Self:
        def anchor(name: str) -> str:
            # A name that is no path stays as it is, so that its error can suggest a family.
            path, built_in = Path(name).expanduser(), name in NAMES or name in GROUPS
            return str(path.absolute()) if name and not built_in and path.exists() else name

        return self.model_copy(update={"scenes": tuple(map(anchor, self.scenes))})
