"""Retargeting SMPL-X poses one at a time, from nothing but the past."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ..model.robot import Robot, load_robot
from ..onboard.rotations import from_vector, matrix
from . import smpl
from .clip import FPS
from .retargeting.footing import STANCE_SPEED, SWING_CLEARANCE, TILTED, find_give, overreach
from .retargeting.human import splay
from .retargeting.limbs import fit_limbs
from .retargeting.settling import apply_changes, find_changes
from .retargeting.touching import body_points, find_pins
from .signals import smoothstep
from .targets import Targets, flat_ground, frame_from, transform, unit

_FROM_Y_UP = np.eye(3)[[2, 0, 1]]
"""Takes SMPL's left, up and forward to forward, left and up."""
_SMOOTHING_SECONDS, _FLOOR_SECONDS, _RISE_SECONDS = 0.015, 0.1, 0.15
_PLANTED, _SWINGING, _FLYING = 0.008, 0.03, 0.06
"""A sole's heights in metres, up to which it is put on the floor, and from which it is left be."""


class LiveRetargeter:
    """Call it with each frame, and push the pose that it returns into a stream.

    Args:
        up: The vertical axis of the sender's world.
        offsets: The body's shape, from `smpl.body_offsets`. By default, an average one.
    """

    def __init__(
        self, robot: Robot | str = "g1", up: Literal["y", "z"] = "z", offsets: Array = smpl.OFFSETS
    ) -> None:
        if up not in ("y", "z"):
            raise UserError(f"up must be 'y' or 'z', not {up!r}.")
        self.robot = robot if isinstance(robot, Robot) else load_robot(robot)
        self._upright = _FROM_Y_UP if up == "y" else np.eye(3)
        self._scale = self.robot.leg_length / smpl.leg_length(offsets)
        self._offsets = self._scale * offsets
        self._time = self._clock = 0.0
        self._state: tuple[Array, Array, Array] | None = None
        """The smoothed points and rotations, and the points that may bear the body."""
        self._change = np.zeros(len(self.robot.joint_names) + 6)
        """What kept the last pose off the floor, and its limbs apart."""
        self._floor = self._drop = 0.0
        self._slid = np.zeros(2)

    def __call__(self, frame: Mapping[str, Any], time: float | None = None) -> Array:
        """Return the robot's pose [nq] for an SMPL-X frame at `time`, in seconds. `frame` has
        `trans`, and `poses` or else `root_orient` and `pose_body`. A frame of nonsense gives NaN,
        which a stream rejects."""
        trans, pose = _read(frame)
        time = self._clock = self._clock + 1 / FPS if time is None else time
        if not (np.abs(np.append(trans, pose)) < 1e5).all() or not np.isfinite(time):
            return np.full(self.robot.model.nq, np.nan)
        points, rotations = self._pose_human(trans, pose)
        seconds, self._time = time - self._time, time
        if self._state and np.abs(points - self._state[0]).max() > 0.3 + 15 * abs(seconds):
            self._state = None
        if self._state and 0 < seconds < 1:
            kept = np.exp(-seconds / _SMOOTHING_SECONDS)
            points = points + kept * (self._state[0] - points)
            rotations = rotations + kept * (self._state[1] - rotations)
        else:
            self._state, seconds, self._change = None, np.inf, 0 * self._change
        robot, targets = self.robot, self._targets(points, rotations, seconds)
        qpos, floor = fit_limbs(targets, robot, passes=1), np.zeros((1, len(robot.link_names)))
        pins = find_pins(qpos, robot, targets.body_points, flat_ground)
        (self._change,) = changes = find_changes(qpos, robot, pins, floor, self._change)
        return apply_changes(qpos, changes).ravel()

    def _pose_human(self, trans: Array, pose: Array) -> tuple[Array, Array]:
        rotations, points = matrix(from_vector(pose.reshape(-1, 3))), np.empty((len(smpl.NAMES), 3))
        rotations[0], points[0] = self._upright @ rotations[0], self._upright @ trans * self._scale
        for joint, parent in enumerate(smpl.PARENTS[1:], 1):
            points[joint] = points[parent] + rotations[parent] @ self._offsets[joint]
            rotations[joint] = rotations[parent] @ rotations[joint]
        return points, rotations

    def _targets(self, points: Array, rotations: Array, seconds: float) -> Targets:
        robot, hips, shoulders = self.robot, points[smpl.HIPS], points[smpl.SHOULDERS]
        lefts = [hips[0] - hips[1], shoulders[0] - shoulders[1], *rotations[smpl.ANKLES, :, 0]]
        ups = [rotations[0, :, 1], shoulders.mean(0) - hips.mean(0), *rotations[smpl.ANKLES, :, 1]]
        frames = frame_from(np.array(lefts), np.array(ups))
        (pelvis, torso), feet = frames[:2], frames[2:]
        position = hips.mean(0) - pelvis @ robot.hip_points.mean(0)
        robot_hips = position + robot.hip_points @ pelvis.T
        ankles = robot_hips + points[smpl.ANKLES] - hips
        soles = ankles[:, None] + transform(feet[:, None], robot.sole_points)
        legs = points[[smpl.HIPS, smpl.KNEES, smpl.ANKLES]].swapaxes(0, 1)
        arms = points[[smpl.SHOULDERS, smpl.ELBOWS, smpl.WRISTS]].swapaxes(0, 1)
        hands = unit(transform(rotations[smpl.WRISTS], self._offsets[smpl.WRISTS]))
        (body,) = body_points(legs[None], arms[None], hands[None], robot.size)
        # Each part of the body is treated as a sole whose points coincide.
        supports = np.vstack([soles, np.broadcast_to(body[:, None], (len(body), *soles.shape[1:]))])
        (give,) = find_give(feet[None], soles[None], body[None])
        heights = self._sole_heights(supports, give, points, seconds)
        self._state = points, rotations, supports

        swinging = smoothstep(heights, _PLANTED, _SWINGING)
        feet = _levelled(feet, (1 - swinging) * smoothstep(feet[:, 2, 2], *TILTED))
        depths = -transform(feet[:, None], robot.sole_points)[..., 2].min(1)
        ankles[:, 2] = self._floor + depths + swinging * heights
        position[2] -= self._sink(ankles - robot_hips, swinging, seconds)
        origin = np.array([*self._slid, self._floor - robot.sole_radius])

        bones = np.hstack([unit(np.diff(arms, axis=1)), hands[:, None]])
        directions, thumbs = splay(bones[None], torso[None])[0], rotations[smpl.WRISTS, :, 2]
        parts = position - origin, pelvis, torso, ankles - origin, feet, directions, thumbs
        return Targets(*(part[None] for part in (*parts, body - origin)))

    def _sole_heights(self, supports: Array, give: Array, points: Array, seconds: float) -> Array:
        """Return both soles' heights. Unless the body flies or rests on other parts, the lower sole
        is on the floor, and the other has room to pass."""
        moves = supports - self._state[2] if self._state else 0 * supports
        pace = np.hypot(*(points - self._state[0])[0, :2]) / seconds if self._state else 0.0
        heights = supports[..., 2].min(1)
        heights[:2] += give
        is_low = (heights < heights.min() + _FLYING) | (np.arange(len(heights)) < 2)
        moves, heights = moves[is_low], heights[is_low]
        speeds = np.linalg.norm(moves, axis=2) / seconds
        self._follow_floor(heights.min(), speeds.min() - 0.25 * pace, seconds)
        heights -= self._floor
        # The body's size is unknown, so it travels only as far as what it stands on pushes it.
        load = np.exp((speeds.min() - speeds) / 0.05)[..., None]
        borne = 1 - smoothstep(heights.min(), _SWINGING, _FLYING)
        self._slid += borne * np.sum(load * moves[..., :2], (0, 1)) / load.sum()
        heights = heights[:2] - give
        carried = 1 - smoothstep(heights.min(), _SWINGING, _FLYING)
        clearance = SWING_CLEARANCE * smoothstep(speeds[:2].min(1) - speeds.min(), 0.3, 1.2)
        heights = np.maximum(heights - carried * np.where(give, 0, heights.min()), clearance)
        return np.asarray(heights - carried * heights.min())

    def _follow_floor(self, lowest: float, slide: float, seconds: float) -> None:
        """Move the floor toward the `lowest` point, whenever that is at rest or below the floor."""
        if lowest < self._floor or slide < STANCE_SPEED:
            seconds /= 10 if lowest > self._floor + _FLYING else 1  # the top of a jump is slow too
            self._floor += (lowest - self._floor) * (1 - np.exp(-seconds / _FLOOR_SECONDS))

    def _sink(self, legs: Array, swinging: Array, seconds: float) -> float:
        """Return how far the pelvis must sink for the legs to reach the floor. It rises slowly."""
        needed = (overreach(legs, self.robot) * (1 - swinging / 2)).max()
        self._drop = max(needed, self._drop * np.exp(-seconds / _RISE_SECONDS))
        return float(self._drop)


def _levelled(feet: Array, planted: Array) -> Array:
    """Take the roll, and any slight pitch, out of planted feet."""
    left, up = feet[..., 1].copy(), feet[..., 2].copy()
    left[:, 2] *= 1 - planted
    up[:, :2] *= (1 - planted * (1 - smoothstep(np.abs(feet[:, 2, 0]), 0.05, 0.3)))[:, None]
    left = unit(left)
    return frame_from(left, up - left * np.sum(left * up, axis=1, keepdims=True))


def _read(frame: Mapping[str, Any]) -> tuple[Array, Array]:
    try:
        keys = ["poses"] if "poses" in frame else ["root_orient", "pose_body"]
        pose = np.concatenate([np.ravel(frame[key]) for key in keys]).astype(float)
        if len(pose) in (smpl.BODY, *smpl.KINDS):
            return np.array(frame["trans"], float).reshape(3), pose[: smpl.BODY]
    except (KeyError, ValueError, TypeError):
        pass
    raise UserError(
        "An SMPL frame has `trans` [3], and either `poses` [165, 156, 72 or 66] or `root_orient` "
        "[3] and `pose_body` [63]."
    )
