"""Where the belt runs, how fast, and whether a wall stands between it and the bins."""

from collections.abc import Sequence

import numpy as np

from simgym.errors import UserError

from ..model.design import Belt, Bin
from ..model.geometry import (
    BELT_REACH,
    BELT_SPEEDS,
    BELT_TOP,
    WALL_HEIGHTS,
    WALL_MARGIN,
    Area,
    Dimensions,
)
from .arm.stance import ring
from .floor_plan import FloorPlanner
from .settings import ConveyorSettings

_LEAST_FINE = 0.7
"""A smaller arm's wrist is so low that it would strike a wall."""


def over_the_wall(dims: Dimensions) -> float:
    """Return the height at which the tool point passes the highest wall."""
    return float((WALL_HEIGHTS[1] + WALL_MARGIN) * dims.fine + 2 * dims.hang)


def add_belt(
    dims: Dimensions, planner: FloorPlanner, bins: Sequence[Bin], given: ConveyorSettings
) -> Belt:
    """Place the belt and any wall, and write them into `dims`."""
    fine, spread = dims.fine, planner.belt_spread
    beyond_wall = np.inf if given.wall is False else _place_wall(dims, planner, bins)
    x = _place_belt(planner, bins, beyond_wall) if given.x is None else given.x
    if hit := planner.belt_hits(x, bins):
        raise UserError(f"env.conveyor.x: a belt at {x:g} m would run too near {hit}.")
    if (reach := planner.belt_reach(x)) < 0.05 * fine:
        raise UserError(
            f"env.conveyor.x: a belt at {x:g} m is out of reach. {planner.describe_reach()}"
        )
    if given.wall and x < beyond_wall:
        raise UserError(
            "env.conveyor.wall: the arm has no room to pass one between the bins and the belt."
        )
    area = Area((x - spread, x + spread), (-0.85 * reach, 0.18 * reach), BELT_TOP * fine)
    dims.has_belt, dims.belt_x, dims.belt_top, dims.belt_reach = True, x, area.top, reach
    dims.belt_half_width = planner.belt_half_width
    dims.spare = area.x, (-0.73 * reach, 0.73 * reach)
    pace = min(reach / BELT_REACH, 1) / planner.arm.slowness
    heights = (WALL_HEIGHTS[0] * fine, WALL_HEIGHTS[1] * fine) if x >= beyond_wall else None
    ends = -reach - 0.22 * fine - planner.radius, reach + 0.32 * fine + planner.radius
    speeds = BELT_SPEEDS[0] * pace, BELT_SPEEDS[1] * pace
    return Belt(area, ends, speeds, heights, (0.01, 0.6 * reach, WALL_HEIGHTS[1] * fine / 2))


def _place_wall(dims: Dimensions, planner: FloorPlanner, bins: Sequence[Bin]) -> float:
    """Put the wall in front of the bins. Return the least x of a belt beyond it, or infinity if
    the arm cannot pass it."""
    hand, load = np.hypot(*dims.palm_half) + 0.025, planner.radius + planner.offset + 0.035
    dims.obstacle_zone = zone = max(0.085 * dims.fine, hand, load)
    front = max(one.place[0] + one.half[0] for one in bins) + planner.play + planner.offset
    dims.obstacle_x = front + zone - 0.025 * dims.fine
    near, far = ring(dims, planner.arm.length, *[over_the_wall(dims)] * 3)
    is_passable = near < min(one.place[0] for one in bins) + zone and dims.obstacle_x + zone < far
    if not is_passable or dims.fine < _LEAST_FINE:
        return np.inf
    return float(dims.obstacle_x + zone + planner.belt_spread + planner.offset)


def _place_belt(planner: FloorPlanner, bins: Sequence[Bin], beyond_wall: float) -> float:
    """Return the x at which the arm reaches the most of a belt. Room for a wall counts too."""
    if not (places := planner.belt_places(bins)):
        raise UserError(
            "env.conveyor: the bins leave no room for a belt along y within the arm's reach. "
            f"Move them toward the base or to its sides. {planner.describe_reach()}"
        )

    def worth(x: float) -> float:
        strain = abs(x - 0.55 * planner.arm.length)
        return planner.belt_reach(x) + 0.04 * (x >= beyond_wall) - 0.01 * strain

    return max(places, key=worth)
