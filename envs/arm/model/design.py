"""What a cell is made of, and where it all stands. Lengths are in metres in the world."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import mujoco
import numpy as np

from simgym.camera import Camera
from simgym.files import asset_path
from simgym.utils.arrays import Array

from . import geometry as g
from . import ur5e
from .geometry import Area, Dimensions, dimensions
from .kinds import KIND, Record
from .objects import BINS, COLOUR_NAMES, OWN, SHAPES

Range = tuple[float, float]
Rgb = tuple[float, float, float]
PILING = 2.0
"""The room that objects take in a bin, over that of the boxes around them."""


class Arm(NamedTuple):
    """A robot, ready to be put into a cell."""

    spec: mujoco.MjSpec
    """Its first body is `base`. It has the geoms `left_finger` and `right_finger`, the camera
    `wrist_image`, and a servo for each joint and then the gripper's."""
    dims: Dimensions
    joint_names: tuple[str, ...]
    length: float
    """How far from its first axis it can hold its tool."""
    base_radius: float
    slowness: float
    """The factor on the tasks' time limits."""


class Bin(NamedTuple):
    name: str
    place: tuple[float, float]
    half: tuple[float, float]
    """Half its inner sides."""
    height: float
    rgb: Rgb

    def holds(self, kinds: Sequence["Kind"]) -> bool:
        """Return whether one object of each of `kinds` fits in it, loosely piled."""
        if any((kind.pose["half"] > sorted(self.half, reverse=True)).any() for kind in kinds):
            return False
        volume = sum(8 * kind.record["half"].prod() for kind in kinds)
        return bool(
            len(kinds) < 2 or PILING * volume < 4 * self.half[0] * self.half[1] * self.height
        )


@dataclass(frozen=True, eq=False)
class Kind:
    """One of the user's kinds of object. Its frame is at its centre of mass."""

    name: str
    colour: str
    """The word for `rgb`, if instructions have one."""
    rgb: Rgb
    mass: float
    friction: float
    gyration: float
    """Its mean moment of inertia over its mass."""
    primitive: tuple[int, Array] | None
    """A geom's type and size, unless it is a mesh."""
    pieces: tuple[Array, ...]
    """The corners of a mesh's hull, and then of each convex piece if it has several."""
    looks: tuple[Array, Array] | None
    """A mesh's vertices and faces."""
    record: Record
    start: Array
    """The wxyz quaternion in which it is put down, at a yaw of 0."""
    radius: float
    """How far to the side of its centre it then reaches."""

    @property
    def pose(self) -> Record:
        """How it lies when it is put down."""
        return self.record["poses"][0]


class Belt(NamedTuple):
    """The conveyor, which runs along +y."""

    area: Area
    """Where objects start on it."""
    ends: Range
    speeds: Range
    wall_heights: Range | None
    """Of the wall between it and the bins, if there is one."""
    wall_half: tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class Design:
    """A cell. With no `kinds`, its objects are the built-in ones."""

    arm: Arm
    dims: Dimensions
    kinds: tuple[Kind, ...]
    bins: tuple[Bin, ...]
    shuffles_bins: bool
    """Whether each episode deals out the bins' places anew."""
    table: Area
    belt: Belt | None
    camera: Camera
    wrist_camera: Camera | None = None
    """In the tool's frame, if it is not the arm's own."""
    is_builtin: bool = False
    """Whether all stands where it does by default."""

    @property
    def area(self) -> Area:
        """Where objects are put down."""
        return self.belt.area if self.belt else self.table

    @property
    def shape_names(self) -> tuple[str, ...]:
        """The names of the shapes from `dims.first_shape` on."""
        return tuple(kind.name for kind in self.kinds) or SHAPES

    @property
    def colour_names(self) -> tuple[str, ...]:
        """The colours that tell objects apart. The user's are told by their names."""
        return () if self.kinds else COLOUR_NAMES

    @property
    def bin_names(self) -> tuple[str, ...]:
        return tuple(one.name for one in self.bins)

    def number_of(self, shape: str) -> int:
        """Return the number of the shape with this name."""
        return self.shape_names.index(shape) + OWN * bool(self.kinds)

    def records(self) -> Array:
        """Return a `KIND` for each of `kinds`."""
        return np.array([kind.record for kind in self.kinds], KIND)

    def spacing(self, one: str, other: str) -> float:
        """Return the distance between two objects' centres that leaves the gripper room."""
        return self._spacings[one, other]

    @cached_property
    def _spacings(self) -> dict[tuple[str, str], float]:
        if not self.kinds:
            return dict.fromkeys(product(SHAPES, SHAPES), builtin_spacing(self.dims))
        needs = {
            (a.name, b.name): span(self.dims, a, b.pose["top"]) + b.radius
            for a, b in product(self.kinds, repeat=2)
        }
        return {pair: max(need, needs[pair[1], pair[0]]) for pair, need in needs.items()}

    @property
    def widest_spacing(self) -> float:
        """The greatest `spacing`."""
        return max(self._spacings.values())

    def kind(self, name: str) -> Kind:
        """Return the one of `kinds` that has this name."""
        return self.kinds[self.shape_names.index(name)]


def builtin_spacing(dims: Dimensions) -> float:
    """Return the distance between built-in objects that leaves the gripper of `dims` room."""
    is_palm_low = dims.palm < 0.05 * dims.fine
    return float(max(g.SPACING * dims.fine, is_palm_low * (dims.palm_half[0] + 0.03 * dims.fine)))


def span(dims: Dimensions, kind: Kind, height: float) -> float:
    """Return how far from its centre an object, and the gripper that takes it, need room from
    something of that `height`."""
    grasp = kind.pose["grasps"][0]
    reach = min(grasp["width"] + 0.03 * dims.fine, dims.stroke) / 2 + dims.finger_thickness
    reach = np.hypot(reach, dims.finger_half_width)
    if height > kind.pose["rest"] + grasp["point"][2] + dims.palm - 0.003:
        reach = max(reach, dims.palm_half.max())
    return float(max(reach + np.hypot(*grasp["point"][:2]), kind.radius) + 0.004 * dims.fine)


@cache
def builtin_arm() -> Arm:
    """Return the UR5e."""
    spec = mujoco.MjSpec.from_file(str(asset_path("robots", "ur5e.xml")))
    return Arm(spec, ur5e.DIMENSIONS, ur5e.JOINT_NAMES, ur5e.LENGTH, 0.08, 1.0)


def builtin_design(conveyor: bool) -> Design:
    """Return the default cell, with or without its conveyor."""
    places, half = ((0.32, -0.19), (0.32, 0.0), (0.32, 0.19)), (g.BIN_HALF, g.BIN_HALF)
    named = zip(BINS.items(), places, strict=True)
    bins = tuple(Bin(name, place, half, g.BIN_HEIGHT, rgb) for (name, rgb), place in named)
    table, x = Area((0.485, 0.695), (-0.24, 0.24)), 0.645
    start = Area((x - 0.03, x + 0.03), (-0.28, 0.06), g.BELT_TOP)
    belt = Belt(start, (-0.55, 0.65), g.BELT_SPEEDS, g.WALL_HEIGHTS, (0.01, 0.2, 0.07))
    dims = dimensions(
        ur5e.DIMENSIONS,
        reach_low=(0.24, -0.33, 0.014),
        reach_high=(0.75, 0.33, 0.26),
        radii=(0, 9),
        home=(0.42, 0.0, 0.2),
        bin_half=[half] * 3,
        bin_height=[g.BIN_HEIGHT] * 3,
        spare=(start.x if conveyor else table.x, table.y),
        has_belt=conveyor,
        belt_x=x,
        belt_half_width=0.085,
        belt_top=g.BELT_TOP * conveyor,
        belt_reach=g.BELT_REACH,
        obstacle_x=0.47,
        obstacle_zone=0.085,
        closing_pace=1.0,
    )
    camera = Camera.look_at((1.13, 0, 0.92), (0.5, 0, 0.02), fovy=33)
    return Design(
        builtin_arm(),
        dims,
        (),
        bins,
        True,
        table,
        belt if conveyor else None,
        camera,
        is_builtin=True,
    )
