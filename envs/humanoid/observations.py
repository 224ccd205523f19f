"""The observation: what a real robot senses, the reference, their difference, and the rest."""

from collections.abc import Iterable, Mapping
from functools import partial

import gymnasium as gym
import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import difference, inverse, put, quat, rotate, sub, vec
from simgym.utils.arrays import Array

from .model.robot import Robot
from .sim.heading import heading_frames, to_frame
from .sim.state import TaskState
from .sim.tracking import clearance, ground_level, travel_error

Pairing = list[list[int]]
"""For each value, the index and the sign of the value that replaces it when left and right swap."""

_BOUND = 1e7
_SENSOR_NOISE = {
    **dict.fromkeys(("gravity", "joint_angles", "orientation"), 0.5),
    **dict.fromkeys(("ankles", "stride"), 0.25),
    "angular_velocity": 2.5,
    "joint_speeds": 10.0,
}
"""How much of `observation_noise` each sensed field gets. Commands get none."""


class Layout:
    """The fields of each part of the observation, in the order in which `observe` writes them.

    A field is given by its `Pairing`, whose length is its size.
    """

    def __init__(self, robot: Robot, future_frames: int) -> None:
        self.joints = joints = np.column_stack(robot.joint_mirror).astype(int).tolist()
        scalar, vector, axial = _signs(1), _signs(1, -1, 1), _signs(-1, 1, -1)
        stride = _signs(-1, 1, -1)  # It leads from the right foot to the left, so it also reverses.
        self.fields = {
            "proprio": {"gravity": vector, "angular_velocity": axial}
            | dict.fromkeys(("joint_angles", "joint_speeds", "last_action"), joints),
            "reference": {"joint_angles": joints, "height": scalar, "gravity": vector}
            | {"linear_velocity": vector, "angular_velocity": axial}
            | {"ankles": _both_sides(vector), "contacts": _both_sides(scalar)},
            "error": {"joint_angles": joints, "orientation": axial, "angular_velocity": axial}
            | {"ankles": _both_sides(vector), "stride": stride},
            "privileged": {"linear_velocity": vector, "velocity_error": vector}
            | {"position_error": vector, "travel_error": _signs(1, -1), "height": scalar}
            | {"sole_heights": _both_sides(_signs(1, 1))},
        }
        self.mirrors = {part: _join(fields.values()) for part, fields in self.fields.items()}
        self.mirrors["reference"] = _join([self.mirrors["reference"]] * future_frames)
        self.sizes = {part: len(pairing) for part, pairing in self.mirrors.items()}

    def space(self) -> gym.spaces.Dict:
        """Return one env's observation space."""
        box = partial(gym.spaces.Box, -_BOUND, _BOUND, dtype=np.float32)
        return gym.spaces.Dict({part: box((size,)) for part, size in self.sizes.items()})

    def field_sizes(self, part: str) -> list[tuple[str, int]]:
        """List the names and sizes of a part's fields. `reference` has them for each frame."""
        return [(name, len(pairing)) for name, pairing in self.fields[part].items()]

    def spread(self, part: str, by_field: Mapping[str, float]) -> Array:
        """Give each value of a part the number of its field. Fields that are not named get 0."""
        names, sizes = zip(*self.field_sizes(part), strict=True)
        return np.repeat([by_field.get(name, 0.0) for name in names], sizes)

    def noise_scales(self) -> dict[str, Array]:
        """Return how much of `observation_noise` each value of each part gets."""
        sensed = {part: self.spread(part, _SENSOR_NOISE) for part in ("proprio", "error")}
        return sensed | {"reference": np.zeros(1)}


def _signs(*signs: int) -> Pairing:
    return [[index, sign] for index, sign in enumerate(signs)]


def _both_sides(side: Pairing) -> Pairing:
    """Pair the left's values with the right's, which follow them."""
    return [[len(side) + index, sign] for index, sign in side] + side


def _join(fields: Iterable[Pairing]) -> Pairing:
    joined: Pairing = []
    for field in fields:
        joined += [[len(joined) + index, sign] for index, sign in field]
    return joined


@kernel
def observe(
    state: TaskState, ahead: Array, qpos: Array, qvel: Array, actions: Array, out: tuple[Array, ...]
) -> None:
    """Fill `out`, which has an array [envs, size] for each part of the `Layout`.

    The reference is shown `ahead` [frames] of the present frame. `actions` are the last ones.
    """
    robot, reference, episodes, channel, _ = state
    proprio, future, error, privileged = out
    width = reference.features.shape[1]
    for env in range(len(qpos)):
        frame = min(episodes.frame[env], channel.lost_at[env])
        _fill_proprio(qpos[env], qvel[env], actions[env], robot.default_pose, proprio[env])
        for i in range(len(ahead)):
            features = reference.features[min(frame + ahead[i], reference.clip_end[frame])]
            row = future[env, i * width :]
            for j in range(width):
                row[j] = features[j]
        _fill_error(state, frame, qpos[env], qvel[env], episodes.feet[env], error[env])
        _fill_privileged(state, env, qpos[env], qvel[env], privileged[env])


@kernel
def observe_readings(
    state: TaskState, frames: Array, readings: Array, actions: Array, proprio: Array, error: Array
) -> None:
    """Fill `proprio` and `error` from `readings`, whose rows are `qpos`, `qvel` and the two
    ankles' places in the pelvis frame. They are compared with the reference at `frames`."""
    poses = state.reference.qpos.shape[1]
    for i in range(len(frames)):
        qpos, qvel, feet = readings[i, :poses], readings[i, poses:-6], readings[i, -6:]
        _fill_proprio(qpos, qvel, actions[i], state.robot.default_pose, proprio[i])
        _fill_error(state, frames[i], qpos, qvel, feet.reshape(2, 3), error[i])


@kernel
def _fill_proprio(qpos: Array, qvel: Array, action: Array, default_pose: Array, out: Array) -> None:
    put(out, 0, rotate(inverse(quat(qpos, 3)), (0.0, 0.0, -1.0)))
    put(out, 3, vec(qvel, 3))
    joints = len(action)
    for j in range(joints):
        out[6 + j] = qpos[7 + j] - default_pose[j]
        out[6 + joints + j] = qvel[6 + j]
        out[6 + 2 * joints + j] = action[j]


@kernel
def _fill_error(
    state: TaskState, frame: int, qpos: Array, qvel: Array, feet: Array, out: Array
) -> None:
    """Subtract the robot from the reference, as far as encoders and an IMU can tell."""
    goal, ankles = state.reference.qpos[frame], state.reference.ankles[frame]
    left, right = vec(ankles[0], 0), vec(ankles[1], 0)
    own_left, own_right = vec(feet[0], 0), vec(feet[1], 0)
    at = len(qpos) - 7
    for j in range(at):
        out[j] = goal[7 + j] - qpos[7 + j]
    at = put(out, at, difference(quat(qpos, 3), quat(goal, 3)))
    at = put(out, at, sub(vec(state.reference.qvel[frame], 3), vec(qvel, 3)))
    at = put(out, at, sub(left, own_left))
    at = put(out, at, sub(right, own_right))
    own_heading, goal_heading = heading_frames(quat(qpos, 3), quat(goal, 3))
    stride = to_frame(own_heading, rotate(quat(qpos, 3), sub(own_left, own_right)))
    wanted = to_frame(goal_heading, rotate(quat(goal, 3), sub(left, right)))
    put(out, at, sub(wanted, stride))


@kernel
def _fill_privileged(state: TaskState, env: int, qpos: Array, qvel: Array, out: Array) -> None:
    robot, reference, episodes, _, ground = state
    frame = episodes.frame[env]
    goal, soles = reference.qpos[frame], episodes.soles[env]
    own_heading, goal_heading = heading_frames(quat(qpos, 3), quat(goal, 3))
    velocity = to_frame(own_heading, vec(qvel, 0))
    put(out, 0, velocity)
    put(out, 3, sub(to_frame(goal_heading, vec(reference.qvel[frame], 0)), velocity))
    put(out, 6, to_frame(own_heading, sub(vec(goal, 0), vec(qpos, 0))))
    gap, _ = travel_error(episodes, env, reference.qpos)
    out[9], out[10], out[11] = gap[0], gap[1], qpos[2] - ground_level(ground, soles)
    for side in range(2):
        out[12 + 2 * side] = clearance(ground, soles[side, 0]) - robot.sole_radius
        out[13 + 2 * side] = clearance(ground, soles[side, -1]) - robot.sole_radius
