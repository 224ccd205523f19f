"""What a policy may learn from beside the expert's action."""

from typing import Any

import numpy as np

from simgym.arrays import Array
from simgym.camera import Camera

from . import reasoning
from .cell import Cell
from .expert import SUBGOALS, WAYPOINTS, Plan
from .language import words
from .model import SCENE_CAMERA
from .objects import EMPTY
from .situation import Situation


def describe_labels(actions: int) -> dict[str, Any]:
    return {
        "instruction": {"shape": [words.INSTRUCTION_TOKENS], "vocabulary": list(words.VOCABULARY)},
        "action": {"shape": [actions]},
        "subgoal": {"shape": [], "vocabulary": list(SUBGOALS)},
        "waypoints": {"shape": [WAYPOINTS, 3]},
        "image_waypoints": {"shape": [WAYPOINTS, 2]},
        "target": {"shape": [3]},
        "reasoning": {
            "shape": [reasoning.REASONING_TOKENS],
            "vocabulary": list(reasoning.VOCABULARY),
        },
    }


def make_labels(cell: Cell, now: Situation, plan: Plan, view: Camera | None) -> dict[str, Array]:
    """`view` is the scene camera as it is mounted in each env, if there is one."""
    envs = np.arange(len(now.target))
    tokens = np.zeros((len(envs), reasoning.REASONING_TOKENS), np.int64)
    reasoning.reason(cell.scene, now, plan, cell.physics.qpos, tokens)
    target = np.where(
        (now.target == EMPTY)[:, None], now.hand[:, :3], cell.poses[envs, now.target, :3]
    )
    return {
        "subgoal": plan.subgoal,
        "waypoints": plan.waypoints.astype(np.float32),
        "image_waypoints": (view or SCENE_CAMERA).project(plan.waypoints).astype(np.float32),
        "target": target.astype(np.float32),
        "reasoning": tokens,
    }
