"""Success and errors as HoloMotion reports them. NOTICE credits the definitions."""

from typing import Any

import numpy as np

from simgym.batched.cases import OtherRule
from simgym.utils.arrays import Array

from .onboard.rotations import matrix
from .terminations import HumanoidTerminations

PELVIS_METRES = 0.25


def procrustes_error(own: Array, goal: Array) -> Array:
    """Return the mean distance [rows] between points [rows, points, 3], once `own` has been moved,
    turned and scaled to fit `goal` best."""
    own, goal = (points - points.mean(1, keepdims=True) for points in (own, goal))
    left, values, right = np.linalg.svd(own.swapaxes(1, 2) @ goal)
    handedness = np.sign(np.linalg.det(left @ right))
    left[..., 2] *= handedness[:, None]
    values[:, 2] *= handedness
    scale = values.sum(1) / np.square(own).sum((1, 2))
    return _apart(scale[:, None, None] * own @ left @ right, goal)


def _apart(own: Array, goal: Array) -> Array:
    return np.asarray(np.linalg.norm(own - goal, axis=2).mean(1))


def _judge(env: Any, info: Any) -> tuple[Array, dict[str, Array]]:
    links = own, goal = env.link_pos, env.reference_link_pos
    poses = env.qpos, env.reference_qpos
    local = [(p - p[:, :1]) @ matrix(q[:, 3:7]) for p, q in zip(links, poses, strict=True)]
    errors = {"g": _apart(own, goal), "l": _apart(*local), "pa": procrustes_error(own, goal)}
    holds = np.abs(own[:, 0, 2] - goal[:, 0, 2]) <= PELVIS_METRES * env.robot.size
    return holds & ~info["diverged"], {f"mpjpe_{k}_mm": 1000 * v for k, v in errors.items()}


HOLOMOTION = OtherRule(
    "HoloMotion's rule", {"terminations": dict.fromkeys(HumanoidTerminations.model_fields)}, _judge
)
