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
    """The motors of some joints, as PD controllers with limits."""

    joints: OneOrMore[str]
    """The joints' names, in which `*` stands for anything."""
    kp: PositiveFloat
    """The stiffness, in N m/rad."""
    kd: PositiveFloat
    """The damping, in N m s/rad."""
    torque: PositiveFloat
    """The torque limit, in N m."""
    speed: PositiveFloat
    """The speed limit, in rad/s. It binds the retargeter, and not the simulation."""
    armature: NonNegativeFloat | None = None
    """The rotor's inertia at the joint, in kg m^2. By default it is the model's."""


class Segment(Config):
    """A part of both arms, which retargeting aims along a human's bone."""

    body: str
    """The name of the segment's body, with `{side}`."""
    axis: tuple[float, float, float]
    """The direction along the limb, in the body's frame."""


class RobotMap(Config):
    """A robot's YAML map. In a name, `{side}` stands for both sides."""

    model: str = Field(min_length=1)
    """The path of the MJCF or URDF file, from the map's folder."""
    mode_machine: int | None = Field(None, ge=0, le=255)
    """Unitree's number for the robot's variant, which an export carries."""
    motors: tuple[Motor, ...]
    """Each joint takes the first of these entries that matches it."""
    default_pose: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)
    """A relaxed stance, in radians by joint name. Other joints are at zero."""
    sides: tuple[str, str] = SIDES
    """The words that `{side}` stands for, with the left one first."""
    torso: str
    """The body that the arms hang from. It may be the pelvis."""
    foot: str
    """The body that ends each leg."""
    upper_arm: Segment
    """The segment from the shoulder to the elbow."""
    forearm: Segment
    """The segment from the elbow to the wrist."""
    hand: Segment
    """The segment after the wrist. With no wrist, it is the forearm."""
    heel: OneOrMore[str] = ()
    """The spheres that a heel stands on. By default they are found from the foot's shapes."""
    toe: OneOrMore[str] = ()
    """The spheres that the toes stand on. Give them together with `heel`."""
    fast_pairs: tuple[tuple[str, str], ...] = ()
    """The pairs of geoms that still collide under `physics=fast`."""

    def both(self, pattern: str) -> list[str]:
        """Return the left and right names that one with "{side}" stands for."""
        return [pattern.replace("{side}", side) for side in self.sides]

    def matches(self, name: str, pattern: str) -> bool:
        """Tell whether a joint's name fits a pattern with "*" and "{side}"."""
        return any(fnmatchcase(name, one) for one in self.both(pattern))


def builtin_robots() -> dict[str, Path]:
    """Return the path of each built-in robot's map, by name."""
    return {path.stem: path for path in asset_path("robots").glob("*.yaml")}


def find_map(name: str) -> Path:
    """Find the map of a built-in robot, the user's own, or the one beside the user's model."""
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
    """Read and validate a robot's YAML map."""
    return RobotMap.parse(read_yaml(path), f"{path}: ")
