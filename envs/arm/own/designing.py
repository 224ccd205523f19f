"""From a cell's settings to its `Design`. What is not given follows from the arm and the objects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import cycle, product
from pathlib import Path

import numpy as np

from simgym.camera import Camera
from simgym.errors import UserError, errors_prefixed
from simgym.utils.arrays import Array

from ..model.design import (
    PILING,
    Arm,
    Belt,
    Bin,
    Design,
    Kind,
    builtin_arm,
    builtin_design,
    builtin_spacing,
    span,
)
from ..model.geometry import Area, Dimensions, dimensions
from ..model.kinds import MAX_KINDS
from ..model.objects import BIN_NAMES, BINS, COLOUR_NAMES, CYLINDER_TALLNESS, MAX_RADIUS, OWN
from ..settings import ArmSettings
from .arm.inferring import load_arm
from .arm.stance import ring, solve
from .floor_plan import FloorPlanner
from .parts.grasps import OVER_THE_TABLE
from .parts.kinds import GRIPPER_FIELDS, make_kind
from .settings import BinSettings, ConveyorSettings, ObjectSettings, rgb_of

_OBJECT_COLOURS = (
    *COLOUR_NAMES,
    "cyan",
    "hotpink",
    "darkolivegreen",
    "navy",
    "maroon",
    "palegreen",
)
_BIN_COLOURS = (*BIN_NAMES, "teal", "pink", "khaki")
# Those of the built-in cell, which `dims.fine` scales.
_BIN_HALF, _BIN_HEIGHT, _BELT_TOP, _CARRY = 0.075, 0.055, 0.02, 0.13
_BUILTIN_REST, _WALL_HEIGHTS = MAX_RADIUS * CYLINDER_TALLNESS, (0.09, 0.14)


def design_cell(settings: ArmSettings, has_belt: bool) -> Design:
    """Return the design of a cell, or refuse the part of it that cannot work."""
    conveyor = settings.conveyor or ConveyorSettings()
    if any(
        (
            settings.robot,
            settings.objects,
            settings.bins,
            settings.area,
            has_belt and conveyor.x is not None,
        )
    ):
        arm = load_arm(Path(settings.robot)) if settings.robot else builtin_arm()
        design = _stood(arm, _make_kinds(settings.objects or {}, arm.dims), settings, has_belt)
    else:
        design = builtin_design(has_belt)
    if belt := design.belt:
        heights = None if conveyor.wall is False else belt.wall_heights
        design = replace(
            design, belt=belt._replace(speeds=conveyor.speed or belt.speeds, wall_heights=heights)
        )
    views = {
        name: Camera.look_at(one.position, one.look_at, one.fovy)
        for name, one in (settings.cameras or {}).items()
    }
    design.dims.shape_token, design.dims.bin_token = settings.lexicon.first_tokens()
    return replace(
        design, camera=views.get("image", design.camera), wrist_camera=views.get("wrist_image")
    )


def _colours(
    given: Sequence[ObjectSettings | BinSettings], palette: Sequence[str]
) -> list[str | tuple[float, ...]]:
    """Return each one's own colour, or else the next of `palette` that none has."""
    taken = [rgb_of(one.colour) for one in given if one.colour]
    spare = cycle([name for name in palette if rgb_of(name) not in taken] or palette)
    return [one.colour or next(spare) for one in given]


@lru_cache(4 * MAX_KINDS)
def _cached_kind(
    name: str,
    settings: ObjectSettings,
    colour: str | tuple[float, ...],
    gripper: tuple[float, ...],
    _: int,
) -> Kind:
    return make_kind(
        name, settings, colour, dimensions(**dict(zip(GRIPPER_FIELDS, gripper, strict=True)))
    )


def _make_kinds(objects: Mapping[str, ObjectSettings], dims: Dimensions) -> tuple[Kind, ...]:
    names, kinds = sorted(objects), []
    for name, colour in zip(
        names, _colours([objects[n] for n in names], _OBJECT_COLOURS), strict=True
    ):
        with errors_prefixed(f"env.objects.{name}"):
            mesh = Path(objects[name].mesh or "")
            changed = mesh.stat().st_mtime_ns if mesh.is_file() else 0
            kind = _cached_kind(
                name,
                objects[name],
                colour,
                tuple(float(dims[key]) for key in GRIPPER_FIELDS),
                changed,
            )
        kinds.append(kind if objects[name].colour else replace(kind, colour=""))
    return tuple(kinds)


def _make_bins(given: Mapping[str, BinSettings], kinds: Sequence[Kind], fine: float) -> list[Bin]:
    """Return the bins in the order of their names. One with no `position` is at the origin."""
    longest = max((kind.radius for kind in kinds), default=0)
    # By default, a bin holds five of the bulkiest below its rim.
    sides = np.array([np.sort(2 * kind.record["half"]) for kind in kinds] or np.zeros((1, 3)))
    depth, bins = max(_BIN_HEIGHT * fine, 1.25 * sides[:, 1].max()), []
    bulk = 5.01 * PILING * sides.prod(1).max()
    half = max(_BIN_HALF * fine, 1.1 * longest + 0.01 * fine, np.sqrt(bulk / depth) / 2)
    half = min(half, max(0.14 * fine, 1.1 * longest))
    named = [
        BinSettings(colour=given[name].colour or (name if name in (*BINS, *COLOUR_NAMES) else None))
        for name in given
    ]
    for (name, one), colour in zip(given.items(), _colours(named, _BIN_COLOURS), strict=True):
        x, y, height = (*(one.size or (2 * half, 2 * half)), depth)[:3]
        bins.append(Bin(name, one.position or (0, 0), (x / 2, y / 2), height, rgb_of(colour)))
    for kind in kinds:
        if not any(one.holds([kind]) for one in bins):
            length, width = 2000 * kind.pose["half"]
            raise UserError(
                f"env.objects.{kind.name}: it is {length:.0f} by {width:.0f} mm, and fits in no bin."
            )
    return bins


def _planner(
    arm: Arm, kinds: Sequence[Kind], bins: Sequence[Bin], top: float, play: float
) -> FloorPlanner:
    """`top` is the height at which the tool carries an object."""
    dims, tallest = arm.dims, max(one.height for one in bins)
    grasps = [
        (kind.pose["rest"], kind.pose["grasps"]["point"][: kind.pose["grasp_count"]])
        for kind in kinds
    ]
    highest = max(
        (rest + points[:, 2].max() for rest, points in grasps), default=_BUILTIN_REST * dims.fine
    )
    near, far = ring(dims, arm.length, dims.finger_tip, highest + _BELT_TOP * dims.fine, top)
    near = max(near + 0.01 * arm.length, 0.2 * arm.length, arm.base_radius + dims.palm_half[1])
    if (far := far - 0.03 * arm.length) < near + 0.05 * arm.length:
        raise UserError(
            f"The arm cannot hold its tool {top:.2f} m over the table, as it must to carry these "
            "objects into these bins. Make the tallest of them lower."
        )
    if not kinds:
        radius, spacing = 1.42 * MAX_RADIUS * dims.fine, builtin_spacing(dims)
        is_palm_low = tallest > dims.palm + 0.012 * dims.fine
        room = max(0.06 * dims.fine, is_palm_low * (dims.palm_half.max() + 0.004))
        return FloorPlanner(arm, (near, far), radius, room, 0.0, spacing, play)
    offset = max(np.hypot(*points[:, :2].T).max() for _, points in grasps)
    spacing = max(span(dims, a, b.pose["top"]) + b.radius for a, b in product(kinds, kinds))
    room = max(span(dims, kind, tallest) for kind in kinds)
    return FloorPlanner(
        arm, (near, far), max(kind.radius for kind in kinds), room, offset, spacing, play
    )


def _stood(arm: Arm, kinds: tuple[Kind, ...], settings: ArmSettings, has_belt: bool) -> Design:
    fine, given = (
        arm.dims.fine,
        dict(sorted(settings.bins.items()))
        if settings.bins
        else dict.fromkeys(BIN_NAMES, BinSettings()),
    )
    bins, poses = _make_bins(given, kinds, fine), [kind.pose for kind in kinds]
    hang = max([0, *(pose["rest"] - _BUILTIN_REST * fine for pose in poses)])
    raised = max(
        [
            0,
            *(p["top"] - 2 * _BUILTIN_REST * fine for p in poses),
            *(b.height - _BIN_HEIGHT * fine for b in bins),
        ]
    )
    top = (
        (_BELT_TOP + _CARRY) * fine
        + raised
        + hang
        + max([0, *(p["grasps"]["point"][:, 2].max() for p in poses)])
    )
    planner = _planner(arm, kinds, bins, top, 0.0 if settings.bins else 0.015 * fine)

    placed = [one for one in bins if given[one.name].position]
    if fault := planner.fault_of(placed):
        raise UserError(f"env.bins: {fault}")
    table = settings.area and Area(settings.area.x, settings.area.y)
    moved = planner.place_bins(placed, [one for one in bins if one not in placed], table)
    bins = sorted(moved, key=lambda one: list(given).index(one.name))
    if table:
        planner.require_sound(table, bins)
    elif not (table := planner.free_area(bins)):
        raise UserError(f"env.bins: they leave the objects no room. {planner.describe_reach()}")

    # At full speed, a lone jaw would shove its object away, and fingers would ride over a flat one.
    is_flat = any(pose["top"] < 0.012 for pose in poses)
    dims = dimensions(
        arm.dims,
        radii=planner.radii,
        bin_half=[one.half for one in bins],
        bin_height=[one.height for one in bins],
        spare=table[:2],
        raised=raised,
        hang=hang,
        closing_pace=0.35 if arm.dims.lopsided else 0.5 if is_flat else 1.0,
        first_shape=OWN * bool(kinds),
    )
    belt = (
        _add_belt(dims, planner, bins, settings.conveyor or ConveyorSettings())
        if has_belt
        else None
    )
    area = Area(belt.area.x, (-dims.belt_reach, dims.belt_reach)) if belt else table
    corners = np.array(
        [
            *product(*area[:2]),
            *(
                np.add(b.place, np.multiply(b.half, side))
                for b in bins
                for side in product((-1, 1), repeat=2)
            ),
        ]
    )
    margin = 0.055 * fine + planner.offset
    wall = belt.wall_heights[1] + 0.06 * fine + 2 * hang if belt and belt.wall_heights else 0
    dims.reach_low = *corners.min(0) - margin, dims.finger_tip + OVER_THE_TABLE
    dims.reach_high = *corners.max(0) + margin, max(top + 0.11 * fine, wall + 0.03)
    dims.home = _home(dims, area, max(top, wall), planner)
    return Design(
        arm,
        dims,
        kinds,
        tuple(bins),
        not settings.bins,
        table,
        belt,
        _framing(corners, planner.radius),
    )


def _home(
    dims: Dimensions, area: Area, lowest: float, planner: FloorPlanner
) -> tuple[float, float, float]:
    """Return a point on the near side of the objects, and as high as the built-in one if it can be."""
    x, y = (
        area.x[0] - (0.15 if dims.has_belt else 0.065) * dims.fine - dims.pivot[0],
        np.mean(area.y) - dims.pivot[1],
    )
    radius = np.clip(
        np.hypot(x, y), planner.radii[0] + 0.04 * dims.fine, planner.radii[1] - 0.04 * dims.fine
    )
    x, y = dims.pivot + radius / np.hypot(x, y) * np.array([x, y])
    high = max(lowest, 0.2 * dims.fine)
    errors = solve(
        dims, dims.posture[: dims.joints], np.array([[x, y, high + 0.03 * dims.fine, 0]])
    )[1]
    return x, y, high if errors.max() < 0.01 else lowest - 0.03 * dims.fine


def _add_belt(
    dims: Dimensions, planner: FloorPlanner, bins: Sequence[Bin], given: ConveyorSettings
) -> Belt:
    """Place the belt and any wall, and write them into `dims`."""
    fine, arm = dims.fine, planner.arm
    zone = max(
        0.085 * fine, np.hypot(*dims.palm_half) + 0.025, planner.radius + planner.offset + 0.035
    )
    wall_x = (
        max(one.place[0] + one.half[0] for one in bins)
        + planner.play
        + planner.offset
        + zone
        - 0.025 * fine
    )
    over = _WALL_HEIGHTS[1] * fine + 0.06 * fine + 2 * dims.hang
    near, far = ring(dims, arm.length, over, over, over)
    is_passable = (
        fine > 0.7 and near < min(one.place[0] for one in bins) + zone and wall_x + zone < far
    )

    def has_wall(x: float) -> bool:
        return (
            given.wall is not False
            and is_passable
            and x - planner.belt_spread - planner.offset > wall_x + zone
        )

    if given.x is None:
        if not (places := planner.belt_places(bins)):
            raise UserError(
                "env.conveyor: the bins leave no room for a belt along y within the arm's reach. "
                f"Move them toward the base or to its sides. {planner.describe_reach()}"
            )
        x = max(
            places,
            key=lambda x: (
                planner.belt_reach(x) + 0.04 * has_wall(x) - 0.01 * abs(x - 0.55 * arm.length)
            ),
        )
    elif hit := planner.belt_hits(x := given.x, bins):
        raise UserError(f"env.conveyor.x: a belt at {x:g} m would run too near {hit}.")
    if (reach := planner.belt_reach(x)) < 0.05 * fine:
        raise UserError(
            f"env.conveyor.x: a belt at {x:g} m is out of reach. {planner.describe_reach()}"
        )
    if given.wall and not has_wall(x):
        raise UserError(
            "env.conveyor.wall: the arm has no room to pass one between the bins and the belt."
        )
    area = Area(
        (x - planner.belt_spread, x + planner.belt_spread),
        (-0.85 * reach, 0.18 * reach),
        _BELT_TOP * fine,
    )
    dims.has_belt, dims.belt_x, dims.belt_top, dims.belt_reach = True, x, area.top, reach
    dims.belt_half_width, dims.spare = (
        planner.belt_half_width,
        (area.x, (-0.73 * reach, 0.73 * reach)),
    )
    dims.obstacle_x, dims.obstacle_zone = wall_x, zone
    pace = min(reach / 0.33, 1) / arm.slowness
    heights = (_WALL_HEIGHTS[0] * fine, _WALL_HEIGHTS[1] * fine) if has_wall(x) else None
    ends = -reach - 0.22 * fine - planner.radius, reach + 0.32 * fine + planner.radius
    return Belt(area, ends, (0.05 * pace, 0.1 * pace), heights, (0.01, 0.6 * reach, 0.07 * fine))


def _framing(corners: Array, margin: float) -> Camera:
    """Look from where the built-in camera does, and from far enough to see all `corners` [n, 2]."""
    points = np.vstack(
        [
            np.c_[corners + np.multiply(side, margin / 2), np.zeros(len(corners))]
            for side in product((-1, 1), repeat=2)
        ]
    )
    middle = (points.min(0) + points.max(0)) / 2
    cameras = (
        Camera.look_at(middle + far * np.array([0.63, 0, 0.9]), middle, fovy=33)
        for far in 0.2 * 1.02 ** np.arange(300)
    )
    return next(camera for camera in cameras if abs(camera.project(points)).max() < 1)
