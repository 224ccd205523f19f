"""The state of a batch of tracking episodes, laid out for kernels."""

from typing import NamedTuple, Self

import numpy as np

from simgym.utils.arrays import Array

from ..model.ground import Ground
from ..model.kinematics import ORIGIN, Tree
from ..model.robot import Robot

TRAVEL_FRAMES = 100
"""Travel is measured over two seconds."""
NO_FAILURE = 0
UP = np.iinfo(np.int64).max
"""The value of `Channel.lost_at` while the reference arrives."""


class RobotArrays(NamedTuple):
    """The attributes of a `Robot` that kernels read."""

    tree: Tree
    feet: Array
    sole_points: Array
    sole_radius: float
    default_pose: Array
    lower: Array
    upper: Array
    size: float
    poses: Array
    """[2, links, 7]: scratch for the link poses of one env's robot and of its reference, in the
    pelvis frame. An array for each env would not stay in the processor's cache, and one for each
    frame would double the memory of a library."""

    @classmethod
    def of(cls, robot: Robot) -> Self:
        """Take the arrays of `robot`, and allocate the scratch."""
        shared = {name: getattr(robot, name) for name in cls._fields if name != "poses"}
        return cls(**shared, poses=np.tile(ORIGIN, (2, len(robot.link_names), 1)))


class Reference(NamedTuple):
    """All clips laid end to end, with one row a frame."""

    qpos: Array
    qvel: Array
    ankles: Array
    """[frames, side, 3]: positions in the pelvis frame."""
    features: Array
    """What the policy observes of a frame. It says nothing of place or heading in the world."""
    clip: Array
    clip_start: Array
    clip_end: Array
    """The rows of the first and the last frame of this frame's clip."""


class Episodes(NamedTuple):
    """Each env's episode. Frames are rows of the `Reference`. Snapshots store these names."""

    start: Array
    frame: Array
    stop: Array
    """The frame at which the episode ends if it does not fail."""
    failure: Array
    """`NO_FAILURE`, or one of the codes in `terminations.py`."""
    feet: Array
    """[envs, side, 3]: the ankles in the pelvis frame."""
    soles: Array
    """[envs, side, point, 3]: the sole points in the world."""
    trail: Array
    """[envs, TRAVEL_FRAMES + 1, 7]: a ring of the pelvis's last poses."""
    totals: Array
    """[envs, 2, metrics]: each metric's sum over the episode, and how many values are in it."""

    @classmethod
    def empty(cls, count: int, robot: Robot, metrics: int) -> Self:
        """Allocate zeros for `count` envs."""
        return cls(
            start=np.zeros(count, np.int64),
            frame=np.zeros(count, np.int64),
            stop=np.zeros(count, np.int64),
            failure=np.zeros(count, np.int64),
            feet=np.zeros((count, 2, 3)),
            soles=np.zeros((count, *robot.sole_points.shape)),
            trail=np.zeros((count, TRAVEL_FRAMES + 1, 7)),
            totals=np.zeros((count, 2, metrics)),
        )


class Channel(NamedTuple):
    """The connection over which the reference reaches the robot.

    Its faults change what the policy observes and what its actions are offsets from. Rewards,
    success and `privileged` stay with the true reference.
    """

    lost_at: Array
    """[envs]: the row of the reference at which the connection went down, or `UP`."""
    jitter: Array
    """[envs, joints]: the error, in radians, in the angles that actions are offsets from."""


class TaskState(NamedTuple):
    """All that the task's kernels read and write, beside MuJoCo's own state."""

    robot: RobotArrays
    reference: Reference
    episodes: Episodes
    channel: Channel
    ground: Ground
