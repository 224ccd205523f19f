"""What can lie on the table, and the names of the bins."""

from dataclasses import dataclass

COLOURS = {
    "red": (0.85, 0.13, 0.13),
    "green": (0.16, 0.66, 0.22),
    "blue": (0.14, 0.34, 0.9),
    "yellow": (0.95, 0.85, 0.12),
    "purple": (0.6, 0.22, 0.78),
    "orange": (0.98, 0.5, 0.08),
}
SHAPES = ("cube", "cylinder", "ball")
BINS = {"white": (0.95, 0.95, 0.93), "black": (0.13, 0.13, 0.15), "brown": (0.52, 0.35, 0.22)}

COLOUR_NAMES, BIN_NAMES = tuple(COLOURS), tuple(BINS)
CUBE, CYLINDER, BALL, ROD, PEBBLE, OWN = range(6)
"""Numbers of the shapes. Rods and pebbles are clutter, which no instruction names. The user's kinds
of object are numbered from `OWN`."""
EMPTY = -1

UNSEEN_PAIRS = (("yellow", "cylinder"), ("purple", "cube"), ("orange", "ball"))
"""They occur only with `split=unseen`."""
MAX_OBJECTS = 6
MAX_RADIUS, CYLINDER_TALLNESS = 0.027, 1.25
MAX_HALF_HEIGHT = MAX_RADIUS * CYLINDER_TALLNESS


@dataclass(frozen=True)
class Item:
    """An object as an instruction may pick it out. `x` and `y` are in metres in the world."""

    colour: str
    shape: str
    radius: float
    """Half its width, in metres."""
    x: float
    y: float
    inside: str = ""
    """The bin that it lay in when the episode began, if any. No description picks it then."""

    def __str__(self) -> str:
        return f"{self.colour} {self.shape}".lstrip()
