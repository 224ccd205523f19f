"""What a policy may learn from beside the expert's action."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simgym.camera import Camera
from simgym.utils.arrays import Array

from ..language import words
from ..language.lexicon import BUILTIN
from ..language.steps import describe_steps
from ..model.geometry import CONTROL_DT
from ..model.objects import EMPTY, MAX_OBJECTS
from ..sim.cell import Cell
from ..sim.control import CARTESIAN_ACTIONS
from ..sim.task_state import TaskState, without_clutter
from .controller import CARRY, WAYPOINTS, Plan
from .reasoning import REASONING_TOKENS, reason
from .rollout import roll_out

CHUNK_STEPS = 16
RADII = (0.015, 0.028)
"""The radii of `size` 0 and 1 among built-in objects."""
_WALL_ENDS = np.array([-0.9, 0.9])


def describe_labels(cell: Cell, actions: int, proprio: Sequence[str]) -> dict[str, Any]:
    """Return each label's shape and vocabulary as JSON, for an env with `actions` actions and the
    values `proprio`. The entities are the objects, the bins and the two ends of the wall."""
    design, lexicon, bins = cell.design, cell.lexicon, cell.design.bin_names
    identity, entities = (*design.colour_names, *design.shape_names), MAX_OBJECTS + len(bins) + 2
    traits = [*identity, "size", "in_bin", *bins, "wall"]
    step = {"metres": float(design.dims.step_metres), "seconds": CONTROL_DT}
    return {
        **({"step": step} if actions == CARTESIAN_ACTIONS else {}),
        **({"steps": describe_steps()} if lexicon == BUILTIN else {}),
        "instruction": {
            "shape": [words.INSTRUCTION_TOKENS],
            "vocabulary": list(lexicon.vocabulary),
            "fillers": [words.VOCABULARY.index(word) for word in words.words_of("filler")],
            "colours": [
                words.VOCABULARY.index(word)
                for word in words.words_of("colour")
                if not design.kinds
            ],
        },
        "proprio": {"shape": [len(proprio)], "names": list(proprio)},
        "action": {"shape": [actions]},
        "chunk": {"shape": [CHUNK_STEPS, actions]},
        "subgoal": {"shape": [], "vocabulary": list(words.SUBGOALS)},
        "waypoints": {"shape": [WAYPOINTS, 3]},
        "image_waypoints": {"shape": [WAYPOINTS, 2]},
        "target": {"shape": [3]},
        "reasoning": {
            "shape": [REASONING_TOKENS],
            "vocabulary": list(lexicon.reasoning_vocabulary),
        },
        "things": {"shape": [entities, 3]},
        "image_things": {"shape": [entities, 2]},
        "traits": {
            "shape": [entities, len(traits)],
            "names": traits,
            "fixed": len(identity),
            "colours": len(design.colour_names),
        },
        "goals": {
            "shape": [entities],
            "vocabulary": ["none", *bins],
            "things": list(range(MAX_OBJECTS, entities - 2)),
        },
        "pending": {"shape": [entities]},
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
    riding = (
        ~idle
        & ~held
        & (np.abs(target[:, 0] - cell.scene.dims.belt_x) < cell.scene.dims.belt_half_width)
    )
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
    scene, design, count = cell.scene, cell.design, len(now.target)
    bins, colours = np.arange(len(design.bins)), len(design.colour_names)
    size, shape = colours + len(design.shape_names), (count, MAX_OBJECTS + len(bins) + 2)
    points, traits = (np.zeros((*shape, width), np.float32) for width in (3, size + len(bins) + 3))
    goals, pending = np.zeros(shape, np.int64), np.zeros(shape, bool)

    shapes = scene.shape[:, :MAX_OBJECTS]
    at = ((shapes != EMPTY) & ~scene.away[:, :MAX_OBJECTS]).nonzero()
    points[at] = cell.poses[*at, :3]
    traits[*at, colours + shapes[at] - scene.dims.first_shape] = 1
    if colours:
        traits[*at, scene.colour[at]] = 1
        traits[*at, size] = np.interp(scene.radius[at] / scene.dims.fine, RADII, (0, 1))
    traits[*at, size + 1] = now.over[at] != EMPTY
    goals[at] = scene.goal[at] + 1
    pending[at] = (scene.goal[at] != EMPTY) & (now.over[at] != scene.goal[at])

    points[:, MAX_OBJECTS + bins, :2] = scene.bins
    points[:, MAX_OBJECTS + bins, 2] = scene.dims.bin_height[bins] / 2
    traits[:, MAX_OBJECTS + bins, size + 2 + bins] = 1
    if cell.has_wall:
        wall = cell.model.geom("obstacle")
        x, y, _ = cell.fields["body_pos"][:, wall.bodyid[0]].T[..., None]
        ends = np.broadcast_arrays(x, y + _WALL_ENDS * wall.size[1], scene.obstacle_height[:, None])
        points[:, -2:], traits[:, -2:, -1] = np.stack(ends, -1), 1
    return {"things": points, "traits": traits, "goals": goals, "pending": pending}


def _label_chunk(cell: Cell, now: TaskState, first: Array) -> Array:
    """Return actions [envs, steps, action] from `first` on, for the present target only."""
    physics, count, finger = cell.physics, len(first), cell.scene.dims.joints
    others = np.arange(cell.scene.goal.shape[1]) != now.target[:, None]
    scene = cell.scene._replace(goal=np.where(others, EMPTY, cell.scene.goal))
    qpos, ctrl = physics.true_qpos().copy(), physics.ctrl.copy()
    ctrl[:, :finger] += (qpos - physics.qpos)[:, :finger]
    chunk = np.empty((count, CHUNK_STEPS, first.shape[1]), np.float32)
    scratch = np.arange(count), np.empty((count, finger + 1)), np.empty((count, 1, finger + 1))
    state = qpos, physics.qvel.copy(), ctrl, cell.model.actuator_ctrlrange
    roll_out(scene, TaskState.empty(count), Plan.empty(count), state, scratch, chunk)
    chunk[:, 0] = first
    return chunk
