"""What a policy may learn from beside the expert's action."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simgym.camera import Camera
from simgym.envs.arm.expert import reasoning
from simgym.envs.arm.language import words
from simgym.envs.arm.model import geometry as g
from simgym.envs.arm.model.objects import BIN_NAMES, COLOUR_NAMES, EMPTY, MAX_OBJECTS
from simgym.envs.arm.observations import PROPRIO
from simgym.envs.arm.sim.cell import Cell
from simgym.envs.arm.sim.task_state import Situation
from simgym.utils.arrays import Array

from .controller import CARRY, SUBGOALS, WAYPOINTS, Plan
from .entities import BIN_THINGS, IDENTITY, THINGS, TRAITS, label_things
from .rollout import CHUNK_STEPS, foresee


def _tokens_of(role: str) -> list[int]:
    return [
        words.VOCABULARY.index(word) for word, (kind, _) in words.MEANINGS.items() if kind == role
    ]


def describe_labels(actions: int) -> dict[str, Any]:
    return {
        "instruction": {
            "shape": [words.INSTRUCTION_TOKENS],
            "vocabulary": list(words.VOCABULARY),
            "fillers": _tokens_of("filler"),
            "colours": _tokens_of("colour"),
        },
        "proprio": {"shape": [len(PROPRIO)], "names": list(PROPRIO)},
        "action": {"shape": [actions]},
        "chunk": {"shape": [CHUNK_STEPS, actions]},
        "subgoal": {"shape": [], "vocabulary": list(SUBGOALS)},
        "waypoints": {"shape": [WAYPOINTS, 3]},
        "image_waypoints": {"shape": [WAYPOINTS, 2]},
        "target": {"shape": [3]},
        "reasoning": {
            "shape": [reasoning.REASONING_TOKENS],
            "vocabulary": list(reasoning.VOCABULARY),
        },
        "things": {"shape": [THINGS, 3]},
        "image_things": {"shape": [THINGS, 2]},
        "traits": {
            "shape": [THINGS, len(TRAITS)],
            "names": list(TRAITS),
            "fixed": len(IDENTITY),
            "colours": len(COLOUR_NAMES),
        },
        "goals": {"shape": [THINGS], "vocabulary": ["none", *BIN_NAMES], "things": BIN_THINGS},
        "pending": {"shape": [THINGS]},
        "focus": {"shape": []},
        "held": {"shape": []},
        "drift": {"shape": [WAYPOINTS, 3]},
        "image_drift": {"shape": [2]},
        "wrist_target": {"shape": [2]},
    }


def make_labels(
    cell: Cell, now: Situation, plan: Plan, action: Array, views: Mapping[str, Camera]
) -> dict[str, Array]:
    """`views` are the cameras as they are mounted in each env."""
    envs, scene_view = np.arange(len(now.target)), views["image"]
    tokens = np.zeros((len(envs), reasoning.REASONING_TOKENS), np.int64)
    reasoning.reason(cell.scene, now, plan, cell.physics.qpos, tokens)
    idle, held = now.target == EMPTY, now.held != EMPTY
    target = np.where(idle[:, None], now.hand[:, :3], cell.poses[envs, now.target, :3])
    riding = ~idle & ~held & (np.abs(target[:, 0] - g.BELT_X) < g.BELT_HALF_WIDTH)
    drift = np.zeros_like(plan.waypoints)
    drift[:, :CARRY, 1] = (cell.scene.belt_speed * riding)[:, None]
    seen = scene_view.project(np.stack([target, target + drift[:, 0]], 1))
    things = label_things(cell, now)
    is_thing = things["traits"][envs, now.target.clip(0, THINGS - 1)].any(1)
    is_thing &= ~idle & (now.target < MAX_OBJECTS)
    reals = {
        "waypoints": plan.waypoints,
        "image_waypoints": scene_view.project(plan.waypoints),
        "target": target,
        "image_things": scene_view.project(things["things"]),
        "drift": drift,
        "image_drift": seen[:, 1] - seen[:, 0],
        "wrist_target": views["wrist_image"].project(target[:, None])[:, 0].clip(-2, 2),
    }
    return {
        "action": action,
        "subgoal": plan.subgoal,
        **{name: values.astype(np.float32) for name, values in reals.items()},
        "reasoning": tokens,
        "chunk": foresee(cell, now, action),
        **things,
        "focus": np.where(is_thing, now.target, EMPTY),
        "held": held,
    }
