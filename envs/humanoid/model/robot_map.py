"""A robot's YAML file: its motors, and which bodies play which part. See docs/robots.md."""

import math
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from simgym.config import Config, OneOrMore
from simgym.errors import UserError, unknown
from simgym.files import asset_path, read_yaml
from simgym.robots.maps import MAP_SUFFIXES

SIDES = ("left", "right")
FOR_INFERENCE = ("infer", "weld", "forward", "up")
"""The keys that say how a model is to be rebuilt."""
Sided = str | tuple[str, str]
"""A name with "{side}", or the left and the right name."""
Vector = tuple[float, float, float]


class Curve(Config):
    """A real motor's torque by its speed. It holds up to a knee, and then falls linearly to 0."""

    driving: PositiveFloat
    """The peak torque in the direction of motion, in N m."""
    braking: PositiveFloat | None = None
    """The peak torque against it. By default it is the same."""
    knee_speed: NonNegativeFloat
    """The highest speed with the whole torque, in rad/s."""
    no_load_speed: PositiveFloat
    """The speed at which no torque is left, in rad/s."""

    @model_validator(mode="after")
    def _fall(self) -> Self:
        if self.knee_speed >= self.no_load_speed:
            raise ValueError("`knee_speed` must be lower than `no_load_speed`")
        return self


class Motor(Config):
    """The motors of some joints, as PD controllers with limits."""

    joints: OneOrMore[str]
    """The joints' names, in which `*` stands for anything."""
    kp: PositiveFloat | None = None
    """The stiffness, in N m/rad."""
    kd: PositiveFloat | None = None
    """The damping, in N m s/rad."""
    torque: PositiveFloat | None = None
    """The torque limit, in N m."""
    speed: PositiveFloat | None = None
    """The speed limit, in rad/s. It binds the retargeter, and under `motor_limits` the motor."""
    curve: Curve | None = None
    """The real motor, as the disturbance `motor_limits` has it. By default its torque falls from
    two thirds of `speed` on."""
    armature: NonNegativeFloat | None = None
    """The rotor's inertia at the joint, in kg m^2, in place of the model's."""
    damping: NonNegativeFloat | None = None
    """The joint's own viscous friction, in N m s/rad, in place of the model's."""
    friction: NonNegativeFloat | None = None
    """The joint's dry friction, in N m, in place of the model's."""


class Segment(Config):
    """A part of both arms, which retargeting aims along a human's bone."""

    body: Sided
    """The segment's body on each side."""
    axis: Vector | tuple[Vector, Vector]
    """The direction along the limb in the body's frame: one for both sides, or one for each."""


class RobotMap(Config):
    """A robot's YAML map. Whatever it leaves out is inferred."""

    model: str = Field(min_length=1)
    """The path of the MJCF or URDF file, from the map's folder."""
    infer: bool = False
    """Whether to rebuild the model and infer the rest even if the map is whole."""
    mode_machine: int | None = Field(None, ge=0, le=255)
    """Unitree's number for the robot's variant, which an export carries."""
    forward: Vector | None = None
    """The direction that the robot faces, in its root body's frame."""
    up: Vector | None = None
    """The direction from its feet to its head, in its root body's frame."""
    weld: OneOrMore[str] | None = None
    """The joints that are held still and left out of the robot."""
    motors: tuple[Motor, ...] = ()
    """Each joint takes the first of these entries that matches it."""
    default_pose: dict[str, float] = {}  # noqa: RUF012 (pydantic copies defaults)
    """A relaxed stance, in radians by joint name."""
    sides: tuple[str, str] = SIDES
    """The words that `{side}` stands for, with the left one first."""
    torso: str | None = None
    """The body that the arms hang from. It may be the root."""
    hip: Sided | None = None
    """The body whose joint each leg swings about. A whole map's default is the leg's first."""
    foot: Sided | None = None
    """The body that ends each leg."""
    leg_length: PositiveFloat | None = None
    """The metres from hip to ankle of a straight leg, if the knees are bent at zero."""
    upper_arm: Segment | None = None
    """The segment from the shoulder to the elbow."""
    forearm: Segment | None = None
    """The segment from the elbow to the wrist."""
    hand: Segment | None = None
    """The segment after the wrist. With no wrist, it is the forearm. With fixed arms, all three
    segments are the torso."""
    heel: OneOrMore[str] = ()
    """The spheres that a heel stands on. By default they are found from the foot's shapes."""
    toe: OneOrMore[str] = ()
    """The spheres that the toes stand on. Give them together with `heel`."""
    fast_pairs: tuple[tuple[str, str], ...] = ()
    """The pairs of geoms that still collide under `physics=fast`."""
    no_contact: tuple[tuple[str, str], ...] = ()
    """The pairs of bodies that never collide, because their shapes overlap by design."""

    @property
    def segments(self) -> list[Segment]:
        """Those that it gives of the upper arm, the forearm and the hand."""
        return [part for part in (self.upper_arm, self.forearm, self.hand) if part]

    @property
    def is_whole(self) -> bool:
        """Whether nothing is to be inferred, so that the model is taken as it is written."""
        motors = all(m.kp and m.kd and m.torque and m.speed for m in self.motors)
        named = self.torso and self.foot and len(self.segments) == 3
        asked = self.infer or any(value is not None for value in (self.weld, self.forward, self.up))
        return bool("motors" in self.model_fields_set and motors and named and not asked)

    def both(self, names: Sided) -> list[str]:
        """Return the left and the right name."""
        if isinstance(names, tuple):
            return list(names)
        return [names.replace("{side}", side) for side in self.sides]

    def matching(self, key: str, pattern: str, joints: Sequence[str]) -> list[str]:
        """Return those of `joints` that fit a pattern with "*" and "{side}", which `key` holds."""
        both = self.both(pattern)
        if named := [j for j in joints if j in both or any(fnmatchcase(j, one) for one in both)]:
            return named
        raise UserError(f"{key}: {pattern!r} matches no joint. {unknown('joint', pattern, joints)}")

    def motors_of(self, joints: Sequence[str]) -> dict[str, Motor]:
        """Give joints the first entry that matches them. A pattern that takes no joint is a
        mistake, which would leave its joints to another motor."""
        motors: dict[str, Motor] = {}
        for motor in self.motors:
            taken = set(motors)
            for pattern in motor.joints:
                named = self.matching("motors", pattern, joints)
                if pattern != "*" and taken.issuperset(named):
                    raise UserError(
                        f"motors: earlier entries take every joint that {pattern!r} matches. Move "
                        "its entry up, or remove it."
                    )
                motors = dict.fromkeys(named, motor) | motors
        return motors

    def angles_of(self, joints: Sequence[str]) -> dict[str, float]:
        """Return the angle in radians of each joint that `default_pose` names."""
        angles: dict[str, float] = {}
        for pattern, angle in self.default_pose.items():
            if abs(angle) > math.tau:
                raise UserError(f"default_pose: {pattern} is {angle:g}. Give it in radians.")
            angles |= dict.fromkeys(self.matching("default_pose", pattern, joints), angle)
        return angles

    def given(self, *keys: str) -> dict[str, Any]:
        """Return the values of those of `keys` that the map's file has."""
        return self.model_dump(include=set(keys), exclude_unset=True, exclude_none=True)


def builtin_robots() -> dict[str, Path]:
    """Return the path of each built-in robot's map, by name."""
    return {path.stem: path for path in asset_path("robots").glob("*.yaml")}


def find_map(name: str) -> Path:
    """Find the map of a built-in robot, the user's own, or the one beside the user's model. A
    model with none stands for its own."""
    known, path = builtin_robots(), Path(name).expanduser()
    if name in known:
        return known[name]
    if not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise UserError(f"{name}: there is no such robot file. Check the path.")
        raise UserError(f"{unknown('robot', name, known)} Or give the path of a model or a map.")
    if path.suffix.lower() in MAP_SUFFIXES:
        return path
    for beside in filter(Path.is_file, map(path.with_suffix, MAP_SUFFIXES)):
        # Makers ship an MJCF and a URDF file of one name, and YAML files for other programs.
        named = read_yaml(beside).get("model")
        if isinstance(named, str) and (beside.parent / named).resolve() == path.resolve():
            return beside
        if isinstance(named, str) and Path(named).suffix == path.suffix:
            raise UserError(f"{beside} is the map of {named}, not of {name}. Edit its `model`.")
    return path


def read_map(path: Path) -> RobotMap:
    """Read and validate what `find_map` has found. A model gives a map that only names it."""
    if path.suffix.lower() not in MAP_SUFFIXES:
        return RobotMap.parse({"model": path.name})
    return RobotMap.parse(read_yaml(path), f"{path}: ")


def model_path(path: Path, robot_map: RobotMap) -> Path:
    """Return the path of the model that the map at `path` names."""
    return path.parent / Path(robot_map.model).expanduser()
