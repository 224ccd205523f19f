"""From a cell's settings to its `Design`. What is not given follows from the rest."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np

from simgym.camera import Camera
from simgym.utils.arrays import Array

from ..model.design import Arm, Bin, Design, Kind, builtin_arm
from ..model.geometry import BELT_TOP, BIN_HEIGHT, CARRY_HEIGHT, Area, Dimensions, dimensions
from ..model.objects import MAX_HALF_HEIGHT, OWN
from .arm.inferring import load_arm
from .arm.stance import solve
from .bins import make_bins
from .cell_settings import CellSettings
from .conveyor import add_belt, over_the_wall
from .floor_plan import FloorPlanner
from .parts.grasps import OVER_THE_TABLE
from .parts.kinds import make_kinds
from .settings import ConveyorSettings

_SIDES = np.array(list(product((-1, 1), repeat=2)))
_FLAT = 0.012


def own_design(settings: CellSettings, conveyor: ConveyorSettings | None) -> Design:
    """Stand the arm, the bins, the objects and any `conveyor` where they can work."""
    arm = load_arm(Path(settings.robot)) if settings.robot else builtin_arm()
    kinds, fine = make_kinds(settings.objects or {}, arm.dims), arm.dims.fine
    bins, unplaced = make_bins(settings.bins, kinds, fine)
    dims, top = _heights(arm, kinds, bins)
    planner = FloorPlanner.of(arm, kinds, bins, top, play=0.0 if settings.bins else 0.015 * fine)
    given = Area(settings.area.x, settings.area.y) if settings.area else None
    bins, table = planner.plan(bins, unplaced, given)
    dims.radii, dims.spare = planner.radii, table[:2]

    belt = add_belt(dims, planner, bins, conveyor) if conveyor else None
    area = Area(belt.area.x, (-dims.belt_reach, dims.belt_reach)) if belt else table
    corners = np.vstack([*product(area.x, area.y), *(_SIDES * b.half + b.place for b in bins)])
    margin = 0.055 * fine + planner.offset
    wall = over_the_wall(dims) if belt and belt.wall_heights else 0.0
    dims.reach_low = *corners.min(0) - margin, dims.finger_tip + OVER_THE_TABLE
    dims.reach_high = *corners.max(0) + margin, max(top + 0.11 * fine, wall + 0.03)
    dims.home = _home(dims, area, max(top, wall))
    camera = _framing(corners, planner.radius / 2)
    return Design(arm, dims, kinds, tuple(bins), not settings.bins, table, belt, camera)


def _heights(arm: Arm, kinds: Sequence[Kind], bins: Sequence[Bin]) -> tuple[Dimensions, float]:
    """Return the dimensions that do not depend on where things stand, and the height at which the
    tool carries an object."""
    fine, poses = arm.dims.fine, [kind.pose for kind in kinds]
    hang = max([0, *(pose["rest"] - MAX_HALF_HEIGHT * fine for pose in poses)])
    taller = [pose["top"] - 2 * MAX_HALF_HEIGHT * fine for pose in poses]
    raised = max([0, *taller, *(one.height - BIN_HEIGHT * fine for one in bins)])
    above = max([0, *(pose["grasps"]["point"][:, 2].max() for pose in poses)])
    # At full speed, a lone jaw would shove its object away, and fingers would ride over a flat one.
    is_flat = any(pose["top"] < _FLAT for pose in poses)
    dims = dimensions(
        arm.dims,
        bin_half=[one.half for one in bins],
        bin_height=[one.height for one in bins],
        raised=raised,
        hang=hang,
        closing_pace=0.35 if arm.dims.lopsided else 0.5 if is_flat else 1.0,
        first_shape=OWN * bool(kinds),
    )
    return dims, (BELT_TOP + CARRY_HEIGHT) * fine + raised + hang + above


def _home(dims: Dimensions, area: Area, lowest: float) -> tuple[float, float, float]:
    """Return a point on the near side of the objects, as high as the built-in one if it can be."""
    fine, before = dims.fine, 0.15 if dims.has_belt else 0.065
    offset = np.array([area.x[0] - before * fine, np.mean(area.y)]) - dims.pivot
    radius = np.clip(np.hypot(*offset), dims.radii[0] + 0.04 * fine, dims.radii[1] - 0.04 * fine)
    (x, y), high = dims.pivot + offset * radius / np.hypot(*offset), max(lowest, 0.2 * fine)
    highest_start = np.array([[x, y, high + 0.03 * fine, 0]])
    _, errors = solve(dims, dims.posture[: dims.joints], highest_start)
    return x, y, high if errors.max() < 0.01 else lowest - 0.03 * fine


def _framing(corners: Array, margin: float) -> Camera:
    """Look from where the built-in camera does, and from far enough to see all `corners` [n, 2]."""
    points = np.pad((corners[:, None] + margin * _SIDES).reshape(-1, 2), [(0, 0), (0, 1)])
    middle, back = (points.min(0) + points.max(0)) / 2, np.array([0.63, 0, 0.9])
    cameras = (
        Camera.look_at(middle + far * back, middle, 33) for far in np.geomspace(0.2, 50, 280)
    )
    return next(camera for camera in cameras if abs(camera.project(points)).max() < 1)
