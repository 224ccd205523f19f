"""The parts of the observation that are vectors. docs/arm.md lists their values."""

import math

import numpy as np
from gymnasium import spaces

from simgym.jit import kernel
from simgym.jit.spatial import clamp, put, scale, sub, vec
from simgym.utils.arrays import Array
from simgym.utils.spaces import TEXT

from .language.words import INSTRUCTION_TOKENS, MAX_BYTES
from .model.design import Design
from .model.kinds import lying
from .model.kinematics import forward, yaw_of
from .model.objects import COLOUR_NAMES, CUBE, EMPTY, MAX_OBJECTS, OWN
from .sim.control import commanded
from .sim.state import (
    ArmScene,
    cube_yaw,
    is_present,
    object_slots,
    orientation_of,
    position_of,
    velocity_of,
)
from .sim.task_state import TaskState, squeeze

LIMIT = 10.0
"""No value is further from zero than this."""
_TOOL = ("x", "y", "z", "yaw", "opening", "squeeze", "lead_x", "lead_y", "lead_z", "lead_yaw")
_POSE_VALUES, _COLOURS = 12, len(COLOUR_NAMES)


def proprio_names(design: Design) -> tuple[str, ...]:
    """Return the name of each value of `proprio`."""
    return (*_TOOL, *design.arm.joint_names, "belt_speed")


def state_sizes(design: Design) -> dict[str, int]:
    """Return the sizes of the parts that `obs=state` adds."""
    one_object = _POSE_VALUES + len(design.colour_names) + len(design.shape_names)
    return {"objects": MAX_OBJECTS * one_object, "fixtures": 2 * len(design.bins) + 1, "goal": 14}


def vector_spaces(design: Design, words: int, state: bool) -> dict[str, spaces.Box]:
    """Return one env's spaces of the vector parts. `state` adds those of `obs=state`, in place of
    the text."""
    sizes = {"proprio": len(proprio_names(design))} | (state_sizes(design) if state else {})
    parts = {name: spaces.Box(-LIMIT, LIMIT, (size,), np.float32) for name, size in sizes.items()}
    tokens = spaces.Box(0, words - 1, (INSTRUCTION_TOKENS,), np.int64)
    text = {} if state else {TEXT: spaces.Box(0, 255, (MAX_BYTES,), np.uint8)}
    return parts | text | {"instruction": tokens}


def noise_scales(design: Design) -> dict[str, Array]:
    """Return each value's noise per unit of `std`: 5 cm for lengths, 0.25 rad for angles, and none
    for identities."""
    metres, radians, sizes = 0.05, 0.25, state_sizes(design)
    pose = [metres] * 3 + [radians]
    one_object = [0, *[metres] * 3, *[radians / 2] * 4, *[metres] * 3, 0]
    one_object += [0] * (sizes["objects"] // MAX_OBJECTS - len(one_object))
    return {
        "proprio": np.array(
            [*pose, 0.1, 0.5, *np.divide(pose, 5), *[radians] * design.dims.joints, metres]
        ),
        "objects": np.tile(one_object, MAX_OBJECTS),
        "fixtures": np.full(sizes["fixtures"], metres),
        "goal": np.array([0, 0, *[metres] * 3, 1, 1, *[metres] * 5, 0, 0]),
    }


@kernel
def observe_robot(scene: ArmScene, qpos: Array, qvel: Array, ctrl: Array, out: Array) -> None:
    """Fill `out` with the values of `proprio_names`, from the encoders' readings `qpos`."""
    dims, finger = scene.dims, scene.dims.joints
    for env in range(len(out)):
        row, (point, axes) = out[env], forward(dims, qpos[env], qpos[env, finger])
        target, yaw = commanded(dims, qpos[env], ctrl[env])
        put(row, 0, point)
        row[3], row[4] = yaw_of(axes), 2 * qpos[env, finger] / dims.stroke
        row[5] = squeeze(dims, qpos[env], qvel[env], ctrl[env])
        put(row, 6, sub(target, point))
        row[9] = (yaw - row[3] + math.pi) % math.tau - math.pi
        for joint in range(finger):
            row[10 + joint] = qpos[env, joint]
        row[10 + finger] = scene.belt_speed[env]
        _limit(row)


@kernel
def observe_state(
    scene: ArmScene, now: TaskState, qpos: Array, qvel: Array, out: tuple[Array, ...]
) -> None:
    """Fill the parts of `state_sizes`, each [envs, size]. Those in `out` must hold zeros."""
    objects, fixtures, goal = out
    for env in range(len(qpos)):
        for slot in range(object_slots(scene)):
            if is_present(scene, env, slot):
                row = objects[env, slot * objects.shape[1] // MAX_OBJECTS :]
                w, x, y, z = orientation_of(scene, qpos[env], slot)
                row[0], row[4], row[11] = 1.0, abs(w), scene.radius[env, slot]
                put(row, 1, position_of(scene, qpos[env], slot))
                put(row, 5, scale((x, y, z), math.copysign(1.0, w)))
                put(row, 8, velocity_of(scene, qvel[env], slot))
                shape = scene.shape[env, slot]
                if shape < OWN:
                    row[_POSE_VALUES + scene.colour[env, slot]] = 1.0
                row[_POSE_VALUES + (shape + _COLOURS if shape < OWN else shape - OWN)] = 1.0
        for index in range(scene.bins.shape[1]):
            for axis in range(2):
                fixtures[env, 2 * index + axis] = scene.bins[env, index, axis]
        fixtures[env, -1] = scene.obstacle_height[env]
        if now.target[env] != EMPTY:
            _observe_goal(scene, now, env, qpos[env], goal[env])
        _limit(objects[env])
        _limit(goal[env])


@kernel
def _observe_goal(scene: ArmScene, now: TaskState, env: int, qpos: Array, row: Array) -> None:
    slot = now.target[env]
    point = position_of(scene, qpos, slot)
    row[0], row[1] = scene.goal[env, slot] != EMPTY, now.held[env] == slot
    put(row, 2, sub(point, vec(now.tool[env], 0)))
    if scene.shape[env, slot] == CUBE:
        angle = 4 * (cube_yaw(scene, qpos, slot) - now.tool[env, 3])
        row[5], row[6] = math.sin(angle), math.cos(angle)
    elif scene.shape[env, slot] >= OWN:
        kind = scene.kinds[scene.shape[env, slot] - OWN]
        index, heading = lying(kind, orientation_of(scene, qpos, slot))
        pose = kind.poses[index]
        if not pose.is_round:
            angle = 2 * (heading + pose.grasps[0].angle - now.tool[env, 3])
            row[5], row[6] = math.sin(angle), math.cos(angle)
    put(row, 7, point)
    if scene.goal[env, slot] != EMPTY:
        place = scene.bins[env, scene.goal[env, slot]]
        row[10], row[11] = place[0] - point[0], place[1] - point[1]
    row[12], row[13] = scene.radius[env, slot], scene.half_height[env, slot]


@kernel
def _limit(row: Array) -> None:
    for index in range(len(row)):
        row[index] = clamp(row[index], -LIMIT, LIMIT)
