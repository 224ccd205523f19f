"""The settings of one object, one bin, the area, the conveyor and a camera."""

from collections.abc import Sequence
from itertools import cycle
from typing import Annotated, Any, Literal, Self

from PIL import ImageColor
from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, model_validator

from simgym.config import AbsolutePath, Config

from ..model.objects import BINS, COLOURS

Colour = str | tuple[float, float, float]
MAX_SIZE = 0.25


def rgb_of(colour: Colour) -> tuple[float, float, float]:
    """Return the red, green and blue from 0 to 1 of a setting's colour."""
    if not isinstance(colour, str):
        return colour
    if named := (COLOURS | BINS).get(colour.lower()):
        return named
    red, green, blue, *_ = ImageColor.getrgb(colour)
    return red / 255, green / 255, blue / 255


def deal_colours(wanted: Sequence[Colour | None], palette: Sequence[str]) -> list[Colour]:
    """Return the colours that are `wanted`, and for each other the next that `palette` has left."""
    taken = [rgb_of(colour) for colour in wanted if colour]
    spare = cycle([name for name in palette if rgb_of(name) not in taken] or palette)
    return [colour or next(spare) for colour in wanted]


def _as_colour(given: Any) -> Any:
    if isinstance(given, str):
        rgb_of(given)
        return given
    is_numbers = isinstance(given, list | tuple) and all(type(one) in (int, float) for one in given)
    if not (is_numbers and len(given) in (3, 4) and all(0 <= one <= 1 for one in given)):
        raise ValueError('give a name, "#rrggbb" in quotes, or red, green and blue from 0 to 1')
    return given[:3]


def _ordered(ends: tuple[float, float]) -> tuple[float, float]:
    return min(ends), max(ends)


def _both(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else (given, given)


def _on_the_table(given: Any) -> Any:
    return given[:2] if isinstance(given, list | tuple) and list(given[2:]) == [0] else given


TypedColour = Annotated[Colour, BeforeValidator(_as_colour)]
Metres = Annotated[float, Field(ge=-5, le=5)]
Span = Annotated[tuple[Metres, Metres], AfterValidator(_ordered)]
Side = Annotated[float, Field(ge=0.002, le=MAX_SIZE)]
BinSide = Annotated[float, Field(ge=0.005, le=1)]
Speed = Annotated[float, Field(ge=0, le=2)]
_COLOUR = AliasChoices("colour", "color")


class ObjectSettings(Config):
    """One kind of object: a primitive, or a mesh."""

    shape: Literal["box", "cylinder", "sphere"] | None = None
    """A primitive's shape. A cylinder's axis is along the side of `size` that differs."""
    mesh: AbsolutePath | None = None
    """An STL or OBJ file, in metres or in millimetres."""
    size: tuple[Side, Side, Side] | None = None
    """The full extent in x, y and z, in metres. A mesh is stretched to it."""
    scale: float | None = Field(default=None, gt=0, le=1000)
    """The metres in one unit of the mesh's file."""
    mass: float | None = Field(default=None, ge=0.001, le=50)
    """In kilograms. By default, it is as dense as water."""
    colour: TypedColour | None = Field(default=None, validation_alias=_COLOUR)
    """A name, or red, green and blue from 0 to 1. By default, each kind gets another."""
    friction: float = Field(1.0, ge=0.1, le=2)
    """The coefficient against the fingers, the table and the belt."""

    @model_validator(mode="after")
    def _is_one_shape(self) -> Self:
        if (self.shape is None) == (not self.mesh):
            raise ValueError("give either a `shape` and its `size`, or a `mesh`")
        if self.shape and not self.size:
            raise ValueError(f"a {self.shape} needs a `size`: its extent in x, y and z, in metres")
        if self.scale and self.size:
            raise ValueError("`size` and `scale` both say how large it is, so give only one")
        sides = len(set(self.size or ()))
        if (self.shape == "sphere" and sides > 1) or (self.shape == "cylinder" and sides > 2):
            equal = "all three" if self.shape == "sphere" else "two"
            raise ValueError(f"{equal} sides of a {self.shape}'s `size` must be its diameter")
        return self


class BinSettings(Config):
    """One bin, whose sides are along x and y."""

    position: Annotated[tuple[Metres, Metres], BeforeValidator(_on_the_table)] | None = None
    """The x and y of its middle, in metres. By default, it is put within the arm's reach."""
    size: tuple[BinSide, ...] | None = Field(default=None, min_length=2, max_length=3)
    """Its inner extent in x and y, and if given its height. By default, it suits the objects."""
    colour: TypedColour | None = Field(default=None, validation_alias=_COLOUR)
    """A name, or red, green and blue from 0 to 1. By default, each bin gets another."""


class AreaSettings(Config):
    """Where the centres of objects lie on the table."""

    x: Span
    """The least and the greatest x, in metres."""
    y: Span
    """The same for y."""


class ConveyorSettings(Config):
    """The belt, which runs along +y."""

    x: Metres | None = None
    """Where its middle line is, in metres. By default, where the arm reaches the most of it."""
    speed: (
        Annotated[tuple[Speed, Speed], BeforeValidator(_both), AfterValidator(_ordered)] | None
    ) = None
    """Its speed in m/s, or the range from which each episode draws one."""
    wall: bool | None = None
    """Whether a wall stands between it and the bins. By default, one does where there is room."""


class CameraSettings(Config):
    """A camera's place: in the world for `image`, and in the tool's frame for `wrist_image`."""

    position: tuple[Metres, Metres, Metres]
    """Where it is, in metres."""
    look_at: tuple[Metres, Metres, Metres]
    """The point in the middle of its picture."""
    fovy: float = Field(45.0, ge=5, le=150)
    """Its field of view, in degrees."""

    @model_validator(mode="after")
    def _looks_somewhere(self) -> Self:
        if self.position == self.look_at:
            raise ValueError("`look_at` must differ from `position`")
        return self
