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
    heading,
    inverse,
    matrix,
    rotate,
    to_vector,
)

FPS = 50
CONTROLLER_VERSION = 1
CONTACT_HEIGHT = 0.005
SENSED_PARTS = ("proprio", "reference", "error")
"""The parts of the observation that the controller computes."""


class Body:
    """A pose is the pelvis's position, its quaternion and the joints' angles."""

    def __init__(self, description: Mapping[str, Any]) -> None:
        self.lower, self.upper, self.max_speed, self.default_pose, self.stance = (
            np.array(description[key], float)
            for key in ("lower", "upper", "max_speed", "default_pose", "stance")
        )
        self.legs, self._mounts = np.array(description["legs"]), np.array(description["leg_mounts"])
        self._soles, self._radius = np.array(description["sole_points"]), description["sole_radius"]

    def feet(self, poses: Array) -> tuple[Array, Array]:
        """Return the ankles [..., side, 3] in the pelvis frame, and each sole's height."""
        hinges = matrix(from_vector(poses[..., 7 + self.legs, None] * self._mounts[..., 3:]))
        ankles, foot = self._mounts[:, 0, :3], hinges[..., 0, :, :]
        for joint in range(1, self.legs.shape[1]):
            ankles = ankles + (foot @ self._mounts[:, joint, :3, None])[..., 0]
            foot = foot @ hinges[..., joint, :, :]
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
        strides = rotate(between(heading(pelvises), pelvises), ankles[:, 0] - ankles[:, 1])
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
