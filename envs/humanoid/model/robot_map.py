"""A robot's YAML file: its motors, and which bodies play which part. See docs/robots.md."""

from fnmatch import fnmatchcase
from pathlib import Path

from pydantic import Field, NonNegativeFloat, PositiveFloat

from simgym.config import Config, OneOrMore
from simgym.errors import UserError, unknown
from simgym.files import asset_path, read_yaml

SIDES = ("left", "right")
_MAP_SUFFIXES = (".yaml", ".yml")


class Motor(Config):
    joints: OneOrMore[str]
    """Joint names, which may hold `*`."""
    kp: PositiveFloat
    kd: PositiveFloat
    torque: PositiveFloat
    speed: PositiveFloat
    armature: NonNegativeFloat | None = None


class Segment(Config):
    body: str
    axis: tuple[float, float, float]
    """The direction along the limb, in the body's frame."""


class RobotMap(Config):
    model: str = Field(min_length=1)
    mode_machine: int | None = Field(None, ge=0, le=255)
    """Unitree's number for the robot's variant. Exports carry it."""
    motors: tuple[Motor, ...]
    default_pose: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)
    sides: tuple[str, str] = SIDES
    torso: str
    foot: str
    upper_arm: Segment
    forearm: Segment
    hand: Segment
    heel: OneOrMore[str] = ()
    toe: OneOrMore[str] = ()
    fast_pairs: tuple[tuple[str, str], ...] = ()

    def both(self, pattern: str) -> list[str]:
        """The left and right names that one with "{side}" stands for."""
        return [pattern.replace("{side}", side) for side in self.sides]

    def matches(self, name: str, pattern: str) -> bool:
        return any(fnmatchcase(name, one) for one in self.both(pattern))


def builtin_robots() -> dict[str, Path]:
    return {path.stem: path for path in asset_path("robots").glob("*.yaml")}


def find_map(name: str) -> Path:
    """The map of a built-in robot, the user's own, or the one beside the user's model."""
    known, path = builtin_robots(), Path(name).expanduser()
    if name in known:
        return known[name]
    if not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise UserError(f"{name}: there is no such robot file. Check the path.")
        raise UserError(f"{unknown('robot', name, known)} Or give the path of a robot's YAML map.")
    if path.suffix.lower() in _MAP_SUFFIXES:
        return path
    for beside in map(path.with_suffix, _MAP_SUFFIXES):
        if beside.is_file():
            if (named := beside.parent / read_map(beside).model).resolve() != path.resolve():
                raise UserError(f"{beside} is the map of {named}, not of {name}. Edit its `model`.")
            return beside
    raise UserError(
        f"{name} needs a map of its motors and bodies. Write {path.with_suffix('.yaml')} after the "
        f"example of {known['g1']}."
    )


def read_map(path: Path) -> RobotMap:
    return RobotMap.parse(read_yaml(path), f"{path}: ")
