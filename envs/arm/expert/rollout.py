"""The expert's next actions, from rolling it forward in a world with no forces.

Joints trail their targets, fingers stop at an object, a held object follows the tool, and the
belt carries the others.
"""

import math

from simgym.jit import kernel
from simgym.jit.spatial import add, apply, put, sub, vec
from simgym.utils.arrays import Array

from ..model import geometry as g
from ..model.kinematics import forward
from ..model.objects import EMPTY, OWN
from ..sim.control import (
    CARTESIAN_ACTIONS,
    joint_base,
    ramp_targets,
    to_joint_actions,
)
from ..sim.state import ArmScene, address_of, is_on_belt, position_of
from ..sim.task_state import TaskState, assess, distance_to_own
from .controller import Plan, plan

_SETTLING = math.exp(-g.CONTROL_DT / g.SERVO_LAG)
_FINGER_LAG = 0.2
"""The share of a step's motion that a finger has yet to make at the step's end."""


@kernel
def roll_out(
    scene: ArmScene,
    now: TaskState,
    intent: Plan,
    state: tuple[Array, Array, Array, Array],
    scratch: tuple[Array, Array, Array],
    chunk: Array,
) -> None:
    """Fill `chunk` [envs, steps, action] with the expert's actions. All other arguments but `scene`
    are working memory, and `state` begins as `qpos`, `qvel`, `ctrl` and its ranges."""
    (qpos, qvel, ctrl, _), (ids, joint_actions, targets) = state, scratch
    for step in range(chunk.shape[1]):
        assess(scene, qpos, qvel, ctrl, now)
        plan(scene, now, qpos, ctrl, intent)
        to_joint_actions(scene.dims, qpos, ctrl, intent.action, joint_actions)
        ramp_targets(scene.dims, ids, state, joint_actions, targets)
        actions = joint_actions if chunk.shape[2] > CARTESIAN_ACTIONS else intent.action
        for env in ids:
            for index in range(chunk.shape[2]):
                chunk[env, step, index] = actions[env, index]
            _follow(qpos[env], qvel[env], ctrl[env], targets[env, 0])
            _handle(scene, now, env, qpos[env], ctrl[env, -1], intent.width[env] / 2)


@kernel
def _follow(qpos: Array, qvel: Array, ctrl: Array, targets: Array) -> None:
    """Move the joints with a first-order lag behind targets that move at a steady speed."""
    finger = len(ctrl) - 1
    for joint in range(finger):
        start = joint_base(qpos, ctrl, joint)
        steady = (targets[joint] - start) * g.SERVO_LAG / g.CONTROL_DT
        behind = steady + (start - qpos[joint] - steady) * _SETTLING
        ctrl[joint], qpos[joint] = targets[joint], targets[joint] - behind
        qvel[joint] = behind / g.SERVO_LAG
    ctrl[finger], qvel[finger] = targets[finger], 0.0


@kernel
def _handle(
    scene: ArmScene, now: TaskState, env: int, qpos: Array, finger_target: float, radius: float
) -> None:
    """Move the fingers, and the target with them or with the belt. They stop at `radius`."""
    finger = scene.dims.joints
    slot, before = now.target[env], qpos[finger]
    qpos[finger] = finger_target + _FINGER_LAG * (before - finger_target)
    if slot == EMPTY:
        return
    (tool, axes), point = forward(scene.dims, qpos, before), position_of(scene, qpos, slot)
    if slot == now.held[env]:
        point = add(point, sub(tool, vec(now.tool[env], 0)))
        qpos[finger] = max(qpos[finger], before)
    else:
        if is_on_belt(scene, point):
            point = add(point, (0.0, scene.belt_speed[env] * g.CONTROL_DT, 0.0))
        x, y, z = apply(axes, sub(point, tool))
        between = max(abs(x), abs(y)) < radius and abs(z) < scene.half_height[env, slot]
        is_own = scene.shape[env, slot] >= OWN
        if is_own:
            between = distance_to_own(scene, env, slot, qpos, tool) < scene.dims.finger_tip
        if between and qpos[finger] < radius < before + 0.004:
            qpos[finger], point = radius, point if is_own else (tool[0], tool[1], point[2])
    put(qpos, address_of(scene, slot), point)
