"""The state of a batch of tracking episodes, laid out for kernels."""

from typing import NamedTuple, Self

import numpy as np

from simgym.envs.humanoid.model.kinematics import Tree
from simgym.envs.humanoid.model.robot import Robot
from simgym.utils.arrays import Array

TRAVEL_FRAMES = 100
"""Travel is judged over two seconds."""

METRICS = ("global_error_mm", "local_error_mm", "joint_error_rad", "foot_slide_mm_s")
FAILURES = ("", "height", "pose", "heading", "travel", "diverged")
NO_FAILURE, HEIGHT, POSE, HEADING, TRAVEL, DIVERGED = range(len(FAILURES))


class Body(NamedTuple):
    """What kernels need to know of the robot."""

    tree: Tree
    feet: Array
    sole_points: Array
    sole_radius: float
    default_pose: Array
    lower: Array
    upper: Array
    poses: Array
    """[links, 7]: scratch for one env's link poses. One for each would not stay in the cache."""

    @classmethod
    def of(cls, robot: Robot) -> Self:
        return cls(
            tree=robot.tree,
            feet=robot.feet,
            sole_points=robot.sole_points,
            sole_radius=robot.sole_radius,
            default_pose=robot.default_pose,
            lower=robot.lower,
            upper=robot.upper,
            poses=np.zeros((len(robot.link_names), 7)),
        )


class Episodes(NamedTuple):
    """One row an env. Frames are rows of the `Reference`."""

    start: Array
    frame: Array
    stop: Array
    """The frame at which the episode ends if it does not fail."""
    failure: Array
    """An index into `FAILURES`."""
    feet: Array
    """[envs, side, 3]: the ankles in the pelvis frame."""
    soles: Array
    """[envs, side, point, 3]: the sole points in the world."""
    trail: Array
    """[envs, TRAVEL_FRAMES + 1, 7]: a ring of the pelvis's last poses."""
    totals: Array
    """[envs, 2, metrics]: each metric's sum over the episode, and how many values are in it."""

    @classmethod
    def empty(cls, count: int, robot: Robot) -> Self:
        return cls(
            start=np.zeros(count, np.int64),
            frame=np.zeros(count, np.int64),
            stop=np.zeros(count, np.int64),
            failure=np.zeros(count, np.int64),
            feet=np.zeros((count, 2, 3)),
            soles=np.zeros((count, *robot.sole_points.shape)),
            trail=np.zeros((count, TRAVEL_FRAMES + 1, 7)),
            totals=np.zeros((count, 2, len(METRICS))),
        )
