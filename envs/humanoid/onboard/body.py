"""The robot's limits and kinematics, and the policy's observation of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .rotations import (
    DOWN,
    Array,
    between,
    from_vector,
    heading_frame,
    inverse,
    matrix,
    multiply,
    rotate,
    to_vector,
    turn,
)

FPS = 50
CONTROLLER_VERSION = 1
CONTACT_HEIGHT = 0.005
SENSED_PARTS = ("proprio", "reference", "error")
"""The parts of the observation that the controller computes."""
_DOWN_SHARE = 0.45
"""A knee or a hip that is under this share of its height in the stance is down on the floor."""


class Body:
    """A pose is the pelvis's position, its quaternion and the joints' angles."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.lower, self.upper, self.max_speed, self.default_pose, self.stance = (
            np.array(description[key], float)
            for key in ("lower", "upper", "max_speed", "default_pose", "stance")
        )
        self.legs, self._mounts = np.array(description["legs"]), np.array(description["leg_mounts"])
        self._soles, self._radius = np.array(description["sole_points"]), description["sole_radius"]

    def _leg_joints(self, poses: Array) -> tuple[list[Array], Array]:
        """Return each joint of the legs [..., side, 3], and the feet's rotations, in the pelvis
        frame."""
        hinges = matrix(from_vector(poses[..., 7 + self.legs, None] * self._mounts[..., 3:]))
        joints, link = [self._mounts[:, 0, :3]], hinges[..., 0, :, :]
        for joint in range(1, self.legs.shape[1]):
            joints.append(joints[-1] + (link @ self._mounts[:, joint, :3, None])[..., 0])
            link = link @ hinges[..., joint, :, :]
        return joints, link

    def is_on_its_feet(self, pose: Array) -> bool:
        """Tell a pose from which the robot can simply straighten up, from one that kneels, sits,
        lies or is upside down."""
        now, standing = (
            one[2] + np.array(self._leg_joints(one)[0]) @ matrix(one[3:7])[2]
            for one in (pose, self.stance)
        )
        is_down = (now < _DOWN_SHARE * standing) & (standing > 0.25 * self.stance[2])
        return bool(pose[4] ** 2 + pose[5] ** 2 < 0.5 and not is_down.any())

    def feet(self, poses: Array) -> tuple[Array, Array]:
        """Return the ankles [..., side, 3] in the pelvis frame, and each sole's height."""
        (*_, ankles), foot = self._leg_joints(poses)
        soles = ankles[..., None] + foot @ self._soles.swapaxes(1, 2)
        heights = (matrix(poses[..., 3:7])[..., None, 2:, :] @ soles)[..., 0, :].min(axis=-1)
        return ankles, heights + poses[..., 2:3] - self._radius

    def describe(self, poses: Array) -> Array:
        """Compute the reference's features for all consecutive poses but the first and last."""
        angular = to_vector(between(poses[:-1, 3:7], poses[1:, 3:7]))
        travel, poses = poses[2:, :3] - poses[:-2, :3], poses[1:-1]
        (ankles, heights), to_pelvis = self.feet(poses), inverse(poses[:, 3:7])
        features = [
            poses[:, 7:] - self.default_pose,
            poses[:, 2:3],
            rotate(to_pelvis, DOWN),
            rotate(to_pelvis, travel * FPS / 2),
            (angular[1:] + angular[:-1]) * FPS / 2,
            ankles.reshape(-1, 6),
            heights < CONTACT_HEIGHT,
        ]
        return np.hstack(features)

    def observe(
        self, pose: Array, gyro: Array, speeds: Array, action: Array, goal: Array, features: Array
    ) -> dict[str, Array]:
        """Compute `proprio` and `error`, against the reference's pose `goal` and its features."""
        both = np.stack([goal, pose])
        pelvises, ankles = both[:, 3:7], self.feet(both)[0]
        headings = multiply(turn(pelvises, goal[3:7]), heading_frame(goal[3:7]))
        strides = rotate(between(headings, pelvises), ankles[:, 0] - ankles[:, 1])
        gravity = rotate(inverse(pelvises[1]), DOWN)
        error = [
            goal[7:] - pose[7:],
            2 * between(pelvises[1], pelvises[0])[1:],
            features[-11:-8] - gyro,
            (ankles[0] - ankles[1]).ravel(),
            strides[0] - strides[1],
        ]
        proprio = [gravity, gyro, pose[7:] - self.default_pose, speeds, action]
        return {"proprio": np.concatenate(proprio), "error": np.concatenate(error)}
