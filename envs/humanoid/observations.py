"""The observation: what a real robot senses, the reference, their difference, and the rest."""

import gymnasium as gym
import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import difference, inverse, put, quat, rotate, sub, vec
from simgym.utils.arrays import Array

from .sim.episodes import Body, Episodes
from .sim.link import Link
from .sim.reference import Reference
from .sim.tracking import foot_place, travel, unturn

_BOUND = 1e7


def layout(joints: int) -> dict[str, list[tuple[str, int]]]:
    """Each part's fields and their sizes, in order. `reference` repeats its own for each frame."""
    parts = {
        "proprio": {"gravity": 3, "angular_velocity": 3}
        | dict.fromkeys(("joint_angles", "joint_speeds", "last_action"), joints),
        "reference": {"joint_angles": joints, "height": 1, "gravity": 3, "linear_velocity": 3}
        | {"angular_velocity": 3, "ankles": 6, "contacts": 2},
        "error": {"joint_angles": joints, "orientation": 3, "angular_velocity": 3}
        | {"ankles": 6, "stride": 3},
        "privileged": {"linear_velocity": 3, "velocity_error": 3, "position_error": 3}
        | {"travel_error": 2, "height": 1, "sole_heights": 4},
    }
    return {part: list(fields.items()) for part, fields in parts.items()}


def observation_space(joints: int, reference_size: int) -> gym.spaces.Dict:
    sizes = {part: sum(size for _, size in fields) for part, fields in layout(joints).items()}
    sizes["reference"] = reference_size
    boxes = {key: gym.spaces.Box(-_BOUND, _BOUND, (n,), np.float32) for key, n in sizes.items()}
    return gym.spaces.Dict(dict(boxes))


def noise_scales(joints: int) -> dict[str, Array]:
    """How much of `observation_noise` each value gets. Commands get none."""
    angle, spin, joint_speed, place = 0.5, 2.5, 10.0, 0.25
    proprio = np.repeat([angle, spin, angle, joint_speed, 0], [3, 3, joints, joints, joints])
    error = np.repeat([angle, spin, place], [joints + 3, 3, 9])
    return {"proprio": proprio, "reference": np.zeros(1), "error": error}


@kernel
def observe(
    body: Body,
    reference: Reference,
    episodes: Episodes,
    link: Link,
    future_frames: Array,
    all_qpos: Array,
    all_qvel: Array,
    last_action: Array,
    proprio: Array,
    future: Array,
    error: Array,
    privileged: Array,
) -> None:
    """Fill the last four arrays. docs/humanoid.md gives their layout."""
    width = reference.features.shape[1]
    for env in range(len(all_qpos)):
        frame = min(episodes.frame[env], link.lost_at[env])
        qpos, qvel = all_qpos[env], all_qvel[env]
        _sense(qpos, qvel, last_action[env], body.default_pose, proprio[env])
        for i in range(len(future_frames)):
            features = reference.features[min(frame + future_frames[i], reference.clip_end[frame])]
            row = future[env, i * width :]
            for j in range(width):
                row[j] = features[j]
        _compare(body, reference, frame, qpos, qvel, episodes.feet[env], error[env])
        _reveal(body, reference, episodes, env, qpos, qvel, privileged[env])


@kernel
def observe_readings(
    body: Body,
    reference: Reference,
    frames: Array,
    readings: Array,
    last_action: Array,
    proprio: Array,
    error: Array,
) -> None:
    """Fill the last two arrays from rows of `qpos`, `qvel` and the two ankles' places."""
    poses = reference.qpos.shape[1]
    for i in range(len(frames)):
        qpos, qvel, feet = readings[i, :poses], readings[i, poses:-6], readings[i, -6:]
        _sense(qpos, qvel, last_action[i], body.default_pose, proprio[i])
        _compare(body, reference, frames[i], qpos, qvel, feet.reshape(2, 3), error[i])


@kernel
def _sense(qpos: Array, qvel: Array, action: Array, default_pose: Array, out: Array) -> None:
    put(out, 0, rotate(inverse(quat(qpos, 3)), (0.0, 0.0, -1.0)))
    put(out, 3, vec(qvel, 3))
    joints = len(action)
    for j in range(joints):
        out[6 + j] = qpos[7 + j] - default_pose[j]
        out[6 + joints + j] = qvel[6 + j]
        out[6 + 2 * joints + j] = action[j]


@kernel
def _compare(
    body: Body, reference: Reference, frame: int, qpos: Array, qvel: Array, feet: Array, out: Array
) -> None:
    """Reference minus robot, in what encoders and an IMU can tell."""
    goal, links = reference.qpos[frame], reference.links[frame]
    at = len(qpos) - 7
    for j in range(at):
        out[j] = goal[7 + j] - qpos[7 + j]
    at = put(out, at, difference(quat(qpos, 3), quat(goal, 3)))
    at = put(out, at, sub(vec(reference.qvel[frame], 3), vec(qvel, 3)))
    for side in range(2):
        at = put(out, at, sub(vec(links[body.feet[side]], 0), vec(feet[side], 0)))
    left, right = body.feet[0], body.feet[1]
    stride = sub(foot_place(qpos, vec(feet[0], 0)), foot_place(qpos, vec(feet[1], 0)))
    wanted = sub(foot_place(goal, vec(links[left], 0)), foot_place(goal, vec(links[right], 0)))
    put(out, at, sub(wanted, stride))


@kernel
def _reveal(
    body: Body,
    reference: Reference,
    episodes: Episodes,
    env: int,
    qpos: Array,
    qvel: Array,
    out: Array,
) -> None:
    frame = episodes.frame[env]
    goal, velocity = reference.qpos[frame], unturn(qpos, vec(qvel, 0))
    put(out, 0, velocity)
    put(out, 3, sub(unturn(goal, vec(reference.qvel[frame], 0)), velocity))
    put(out, 6, unturn(qpos, sub(vec(goal, 0), vec(qpos, 0))))
    gap, _ = travel(episodes.trail[env], reference.qpos, episodes.start[env], frame)
    out[9], out[10], out[11] = gap[0], gap[1], qpos[2]
    soles = episodes.soles[env]
    for side in range(2):
        out[12 + 2 * side] = soles[side, 0, 2] - body.sole_radius
        out[13 + 2 * side] = soles[side, -1, 2] - body.sole_radius
