"""Labels for each thing in the scene: the objects, the bins and the two ends of the wall."""

import numpy as np

from simgym.envs.arm.model import geometry as g
from simgym.envs.arm.model.objects import BALL, BIN_NAMES, COLOUR_NAMES, EMPTY, MAX_OBJECTS, SHAPES
from simgym.envs.arm.sim.cell import Cell
from simgym.envs.arm.sim.task_state import Situation
from simgym.utils.arrays import Array

IDENTITY = (*COLOUR_NAMES, *SHAPES)
TRAITS = (*IDENTITY, "size", "in_bin", *BIN_NAMES, "wall")
BIN_THINGS = list(range(MAX_OBJECTS, MAX_OBJECTS + len(BIN_NAMES)))
THINGS = BIN_THINGS[-1] + 3
_SIZE, _IN_BIN, _BINS, _WALL = map(TRAITS.index, ("size", "in_bin", BIN_NAMES[0], "wall"))
_RADII = (0.015, 0.028)
"""The radii of `size` 0 and 1."""
_WALL_ENDS = np.array([-0.9, 0.9]) * g.OBSTACLE_HALF[1]


def label_things(cell: Cell, now: Situation) -> dict[str, Array]:
    """A thing that is not there has zeros throughout."""
    scene, count = cell.scene, len(now.target)
    points, traits = (np.zeros((count, THINGS, size), np.float32) for size in (3, len(TRAITS)))
    goals, pending = np.zeros((count, THINGS), np.int64), np.zeros((count, THINGS), bool)

    shapes = scene.shape[:, :MAX_OBJECTS]
    at = ((shapes != EMPTY) & (shapes <= BALL) & ~scene.away[:, :MAX_OBJECTS]).nonzero()
    points[at] = cell.poses[*at, :3]
    traits[*at, scene.colour[at]] = traits[*at, len(COLOUR_NAMES) + shapes[at]] = 1
    traits[*at, _SIZE] = np.interp(scene.radius[at], _RADII, (0, 1))
    traits[*at, _IN_BIN] = now.over[at] != EMPTY
    goals[at] = scene.goal[at] + 1
    pending[at] = (scene.goal[at] != EMPTY) & (now.over[at] != scene.goal[at])

    points[:, BIN_THINGS, :2], points[:, BIN_THINGS, 2] = scene.bins, g.BIN_HEIGHT / 2
    traits[:, BIN_THINGS, _BINS + np.arange(len(BIN_NAMES))] = 1
    if cell.conveyor:
        x, y, _ = cell.fields["body_pos"][:, cell.model.body("obstacle").id].T[..., None]
        ends = np.broadcast_arrays(x, y + _WALL_ENDS, scene.obstacle_height[:, None])
        points[:, -2:], traits[:, -2:, _WALL] = np.stack(ends, -1), 1
    return {"things": points, "traits": traits, "goals": goals, "pending": pending}
