"""Warnings about what the robot cannot physically do in a clip."""

import mujoco
import numpy as np

from simgym.utils.arrays import Array

from ..model.robot import Robot
from .clip import FPS
from .signals import runs, speed

MAX_AIRBORNE_SECONDS = 0.6
MAX_PELVIS_SPEED = 3.0
MAX_FLOOR_RANGE = 0.15
MAX_OVERLAP = 0.03
MAX_SHARE_AT_LIMIT = 0.2
_OVERLAP_STRIDE = 5


def find_problems(qpos: Array, robot: Robot, floor_range: float = 0.0) -> tuple[str, ...]:
    """Write one sentence for each way in which poses [frames, nq] ask too much of the robot."""
    problems = []
    joints = qpos[:, 7:]
    names = np.array([name.removesuffix("_joint") for name in robot.joint_names])

    at_limit = ((joints < robot.lower + 1e-3) | (joints > robot.upper - 1e-3)).mean(axis=0)
    if (stuck := at_limit > MAX_SHARE_AT_LIMIT).any():
        problems.append(
            f"it needs more range than the robot has in {', '.join(names[stuck])} "
            f"(up to {at_limit.max():.0%} of frames)"
        )
    too_fast = np.abs(np.diff(joints, axis=0)) * FPS > 0.98 * robot.max_speed
    if too_fast.any():
        problems.append(
            f"it was slowed to the speed limit of {', '.join(names[too_fast.any(axis=0)])}, "
            f"first at {too_fast.any(axis=1).argmax() / FPS:.1f} s"
        )
    if (top_speed := speed(qpos[:, :2]).max()) > MAX_PELVIS_SPEED:
        problems.append(f"the pelvis reaches {top_speed:.1f} m/s, faster than the robot runs")
    for span in runs(robot.sole_heights(qpos).min(axis=1) > 0.03):
        if (seconds := (span.stop - span.start) / FPS) > MAX_AIRBORNE_SECONDS:
            problems.append(
                f"no foot is on the floor for {seconds:.1f} s from {span.start / FPS:.1f} s"
            )
            break
    if floor_range > MAX_FLOOR_RANGE:
        problems.append(f"its ground rises or falls by {floor_range:.2f} m, and was levelled")
    depth, frame, pair = _deepest_overlap(qpos, robot.model)
    if depth > MAX_OVERLAP:
        problems.append(f"{pair} overlap by {depth * 100:.0f} cm at {frame / FPS:.1f} s")
    return tuple(problems)


def _deepest_overlap(qpos: Array, model: mujoco.MjModel) -> tuple[float, int, str]:
    data = mujoco.MjData(model)
    deepest = (0.0, 0, "")
    for frame in range(0, len(qpos), _OVERLAP_STRIDE):
        data.qpos[:] = qpos[frame]
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        if data.ncon and -data.contact.dist.min() > deepest[0]:
            contact = data.contact[int(data.contact.dist.argmin())]
            pair = " and ".join(_name(model, geom) for geom in contact.geom)
            deepest = (-contact.dist, frame, pair)
    return deepest


def _name(model: mujoco.MjModel, geom: int) -> str:
    return str(model.geom(geom).name or model.body(model.geom_bodyid[geom]).name)
