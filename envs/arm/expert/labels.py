"""What a policy may learn from beside the expert's action."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simgym.camera import Camera
from simgym.utils.arrays import Array

from ..language import words
from ..model import geometry as g
from ..model.objects import BIN_NAMES, COLOUR_NAMES, EMPTY, MAX_OBJECTS, SHAPES
from ..sim.cell import Cell
from ..sim.control import FINGER
from ..sim.task_state import TaskState, without_clutter
from .controller import CARRY, WAYPOINTS, Plan
from .reasoning import REASONING_TOKENS, reason
from .rollout import roll_out

CHUNK_STEPS = 16
IDENTITY = (*COLOUR_NAMES, *SHAPES)
TRAITS = (*IDENTITY, "size", "in_bin", *BIN_NAMES, "wall")
BIN_ENTITIES = list(range(MAX_OBJECTS, MAX_OBJECTS + len(BIN_NAMES)))
ENTITIES = BIN_ENTITIES[-1] + 3
"""The entities are the objects, the bins and the two ends of the wall."""
_SIZE, _IN_BIN, _BINS, _WALL = map(TRAITS.index, ("size", "in_bin", BIN_NAMES[0], "wall"))
_RADII = (0.015, 0.028)
"""The radii of `size` 0 and 1."""
_WALL_ENDS = np.array([-0.9, 0.9]) * g.OBSTACLE_HALF[1]


def describe_labels(actions: int, proprio: Sequence[str]) -> dict[str, Any]:
    """Return each label's shape and vocabulary as JSON, for an env with `actions` actions and the
    values `proprio`."""
    return {
        "instruction": {
            "shape": [words.INSTRUCTION_TOKENS],
            "vocabulary": list(words.VOCABULARY),
            "fillers": [words.VOCABULARY.index(word) for word in words.words_of("filler")],
            "colours": [words.VOCABULARY.index(word) for word in words.words_of("colour")],
        },
        "proprio": {"shape": [len(proprio)], "names": list(proprio)},
        "action": {"shape": [actions]},
        "chunk": {"shape": [CHUNK_STEPS, actions]},
        "subgoal": {"shape": [], "vocabulary": list(words.SUBGOALS)},
        "waypoints": {"shape": [WAYPOINTS, 3]},
        "image_waypoints": {"shape": [WAYPOINTS, 2]},
        "target": {"shape": [3]},
        "reasoning": {"shape": [REASONING_TOKENS], "vocabulary": list(words.REASONING_VOCABULARY)},
        "things": {"shape": [ENTITIES, 3]},
        "image_things": {"shape": [ENTITIES, 2]},
        "traits": {
            "shape": [ENTITIES, len(TRAITS)],
            "names": list(TRAITS),
            "fixed": len(IDENTITY),
            "colours": len(COLOUR_NAMES),
        },
        "goals": {"shape": [ENTITIES], "vocabulary": ["none", *BIN_NAMES], "things": BIN_ENTITIES},
        "pending": {"shape": [ENTITIES]},
        "focus": {"shape": []},
        "held": {"shape": []},
        "drift": {"shape": [WAYPOINTS, 3]},
        "image_drift": {"shape": [2]},
        "wrist_target": {"shape": [2]},
    }


def make_labels(
    cell: Cell, now: TaskState, plan: Plan, action: Array, views: Mapping[str, Camera]
) -> dict[str, Array]:
    """Return every label [envs, ...] of `describe_labels`. `views` has the cameras as they are
    mounted in each env."""
    envs, scene_view = np.arange(len(now.target)), views["image"]
    tokens = np.zeros((len(envs), REASONING_TOKENS), np.int64)
    reason(cell.scene, now, plan, cell.physics.qpos, tokens)
    idle, held = now.target == EMPTY, now.held != EMPTY
    target = np.where(idle[:, None], now.tool[:, :3], cell.poses[envs, now.target, :3])
    riding = ~idle & ~held & (np.abs(target[:, 0] - g.BELT_X) < g.BELT_HALF_WIDTH)
    drift = np.zeros_like(plan.waypoints)
    drift[:, :CARRY, 1] = (cell.scene.belt_speed * riding)[:, None]
    seen = scene_view.project(np.stack([target, target + drift[:, 0]], 1))
    entities = _label_entities(cell, now)
    reals = {
        "waypoints": plan.waypoints,
        "image_waypoints": scene_view.project(plan.waypoints),
        "target": target,
        "image_things": scene_view.project(entities["things"]),
        "drift": drift,
        "image_drift": seen[:, 1] - seen[:, 0],
        "wrist_target": views["wrist_image"].project(target[:, None])[:, 0].clip(-2, 2),
    }
    return {
        "action": action,
        "subgoal": plan.subgoal,
        **{name: values.astype(np.float32) for name, values in reals.items()},
        "reasoning": tokens,
        "chunk": _label_chunk(cell, now, action),
        **entities,
        "focus": without_clutter(now.target),
        "held": held,
    }


def _label_entities(cell: Cell, now: TaskState) -> dict[str, Array]:
    """Return the labels of each entity. One that is absent has zeros throughout."""
    scene, count = cell.scene, len(now.target)
    points, traits = (np.zeros((count, ENTITIES, size), np.float32) for size in (3, len(TRAITS)))
    goals, pending = np.zeros((count, ENTITIES), np.int64), np.zeros((count, ENTITIES), bool)

    shapes = scene.shape[:, :MAX_OBJECTS]
    at = ((shapes != EMPTY) & ~scene.away[:, :MAX_OBJECTS]).nonzero()
    points[at] = cell.poses[*at, :3]
    traits[*at, scene.colour[at]] = traits[*at, len(COLOUR_NAMES) + shapes[at]] = 1
    traits[*at, _SIZE] = np.interp(scene.radius[at], _RADII, (0, 1))
    traits[*at, _IN_BIN] = now.over[at] != EMPTY
    goals[at] = scene.goal[at] + 1
    pending[at] = (scene.goal[at] != EMPTY) & (now.over[at] != scene.goal[at])

    points[:, BIN_ENTITIES, :2], points[:, BIN_ENTITIES, 2] = scene.bins, g.BIN_HEIGHT / 2
    traits[:, BIN_ENTITIES, _BINS + np.arange(len(BIN_NAMES))] = 1
    if cell.conveyor:
        x, y, _ = cell.fields["body_pos"][:, cell.model.body("obstacle").id].T[..., None]
        ends = np.broadcast_arrays(x, y + _WALL_ENDS, scene.obstacle_height[:, None])
        points[:, -2:], traits[:, -2:, _WALL] = np.stack(ends, -1), 1
    return {"things": points, "traits": traits, "goals": goals, "pending": pending}


def _label_chunk(cell: Cell, now: TaskState, first: Array) -> Array:
    """Return actions [envs, steps, action] from `first` on, for the present target only."""
    physics, count = cell.physics, len(first)
    others = np.arange(cell.scene.goal.shape[1]) != now.target[:, None]
    scene = cell.scene._replace(goal=np.where(others, EMPTY, cell.scene.goal))
    qpos, ctrl = physics.true_qpos().copy(), physics.ctrl.copy()
    ctrl[:, :FINGER] += (qpos - physics.qpos)[:, :FINGER]
    chunk = np.empty((count, CHUNK_STEPS, first.shape[1]), np.float32)
    scratch = np.arange(count), np.empty((count, FINGER + 1)), np.empty((count, 1, FINGER + 1))
    state = qpos, physics.qvel.copy(), ctrl, cell.model.actuator_ctrlrange
    roll_out(scene, TaskState.empty(count), Plan.empty(count), state, scratch, chunk)
    chunk[:, 0] = first
    return chunk
