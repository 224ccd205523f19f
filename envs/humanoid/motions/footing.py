"""Find where a motion's feet stand, and plant them there: on the floor, flat, and not sliding."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from simgym.utils.arrays import Array

from ..model.robot import Robot
from .clip import FPS
from .signals import envelope, fill_gaps, runs, smooth, smoothstep, speed
from .targets import Targets, transform

STANCE_SPEED = 0.25
"""A heel or toe slower than this (m/s), plus a share of the pelvis's speed, may be standing."""
STANCE_HEIGHT = 0.05
MIN_FALL = 2.0
"""A pelvis that accelerates downward by less than this, in m/s^2, is not in flight."""
MAX_SLIDE_CORRECTION = 0.06
SWING_CLEARANCE = 0.025
MAX_LEG_EXTENSION = 0.988
"""The share of its length to which a leg may stretch. A straight knee is a singularity."""


def plant_feet(targets: Targets, robot: Robot) -> tuple[Targets, float]:
    """Return the planted motion, and how far the capture's floor rose or fell in it, in metres."""
    soles = sole_points(targets, robot)
    stance = _find_stance(soles, targets.pelvis_position)
    targets = replace(targets, foot_rotation=_flatten(targets.foot_rotation, stance))

    soles = sole_points(targets, robot)
    height = soles[..., 2].min(axis=2) - robot.sole_radius
    standing = stance[:, 0] | stance[:, 1]
    floor = smooth(fill_gaps(np.where(stance, height, np.inf).min(axis=1), standing), 0.1)
    shift = np.zeros_like(targets.foot_position)
    for side in range(2):
        shift[:, side, :2] = _stop_sliding(soles[:, side], stance[:, side])
        wanted = _sole_height(height[:, side] - floor, stance[:, side], standing, soles[:, side])
        shift[:, side, 2] = wanted - height[:, side]
    planted = replace(
        targets,
        pelvis_position=targets.pelvis_position - floor[:, None] * [0, 0, 1],
        foot_position=targets.foot_position + shift,
    )
    return planted, float(np.ptp(floor))


def bring_within_reach(targets: Targets, robot: Robot) -> Targets:
    """Lower the pelvis to the feet that are on the floor, and draw in those that are not."""
    reach = MAX_LEG_EXTENSION * robot.leg_length
    hips = targets.pelvis_position[:, None] + transform(
        targets.pelvis_rotation[:, None], robot.hip_points
    )
    legs = targets.foot_position - hips
    near_floor = 1 - smoothstep(sole_points(targets, robot)[..., 2].min(axis=2), 0.01, 0.06)
    excess = (np.maximum(overreach(legs, robot), 0) * near_floor).max(axis=1)
    drop = envelope(excess, 0.12)[:, None] * [0, 0, 1]
    legs = legs + drop[:, None]
    legs *= np.minimum(1, reach / np.linalg.norm(legs, axis=-1, keepdims=True).clip(1e-9))
    return replace(
        targets,
        pelvis_position=targets.pelvis_position - drop,
        foot_position=hips - drop[:, None] + legs,
    )


def overreach(legs: Array, robot: Robot) -> Array:
    """Return how far, in metres, each hip must sink for its leg to span `legs` [..., 3]."""
    reach = MAX_LEG_EXTENSION * robot.leg_length
    vertical = np.sqrt(np.maximum(reach**2 - np.sum(legs[..., :2] ** 2, axis=-1), reach**2 / 4))
    return np.asarray(-legs[..., 2] - vertical)


def sole_points(targets: Targets, robot: Robot) -> Array:
    """Return where the targets put the soles' points, [frames, side, point, 3] in the world."""
    offsets = transform(targets.foot_rotation[:, :, None], robot.sole_points)
    points: Array = targets.foot_position[:, :, None] + offsets
    return points


def _find_stance(soles: Array, pelvis: Array) -> Array:
    """Return whether each foot stands, as bools [frames, side]."""
    height = soles[..., 2].min(axis=2)
    is_lower = height.argmin(axis=1)[:, None] == [0, 1]
    foot_speed = speed(soles).min(axis=2)
    slow = foot_speed < STANCE_SPEED + 0.25 * speed(pelvis[:, :2])[:, None]
    # Feet are also slow at the top of a jump, so the floor is a median. It is a running one,
    # since a capture's floor is seldom level.
    floor, resting = height.min(axis=1), (slow & is_lower).any(axis=1)
    if resting.any():
        floor[resting] = ndimage.median_filter(floor[resting], 51, mode="reflect")
        floor = fill_gaps(floor, resting)
    else:
        floor[:] = np.quantile(floor, 0.1)
    above = height - floor[:, None]
    stance = slow & (above < STANCE_HEIGHT)

    # A pelvis that is not falling is being carried, even if the foot under it slides or bounces.
    acceleration = np.pad(np.diff(smooth(pelvis[:, 2], 0.03), 2)[1:-1], 2, "edge") * FPS**2
    unexplained = (acceleration > -MIN_FALL) & ~stance.any(axis=1)
    not_swinging = foot_speed < 5 * STANCE_SPEED
    stance |= unexplained[:, None] & is_lower & not_swinging & (above < 2.5 * STANCE_HEIGHT)
    steady = np.asarray(ndimage.median_filter(stance, (3, 1), mode="nearest"))
    return steady if steady.any() else np.asarray(height == height.min())


def _flatten(rotations: Array, stance: Array) -> Array:
    """Take the roll, and any slight pitch, out of standing feet. Heel and toe rolls remain."""
    foot = Rotation.from_matrix(rotations.reshape(-1, 3, 3))
    heading = Rotation.from_quat(foot.as_quat() * [0, 0, 1, 1] + [0, 0, 0, 1e-12])
    tilt = (heading.inv() * foot).as_rotvec()
    weight = smooth(stance, 0.04).clip(0, 1).ravel()
    tilt[:, 0] *= 1 - weight
    tilt[:, 1] *= 1 - weight * (1 - smoothstep(np.abs(tilt[:, 1]), 0.05, 0.3))
    return np.asarray((heading * Rotation.from_rotvec(tilt)).as_matrix()).reshape(rotations.shape)


def _stop_sliding(sole: Array, stance: Array) -> Array:
    """Return the shift [frames, 2] that holds still the lowest part of a standing sole."""
    shift = np.zeros((len(sole), 2))
    if not stance.any():
        return shift
    load = np.exp(-(sole[..., 2] - sole[..., 2].min(axis=1, keepdims=True)) / 0.003)
    load = (load[1:] + load[:-1])[..., None]
    slide = np.sum(load * np.diff(sole[..., :2], axis=0), axis=1) / load.sum(axis=1)
    travelled = np.vstack([np.zeros(2), np.cumsum(slide, axis=0)])
    for span in runs(stance):
        shift[span] = np.median(travelled[span], axis=0) - travelled[span]
    # A foot that really shuffles along must be allowed to.
    shift *= np.minimum(1, MAX_SLIDE_CORRECTION / np.linalg.norm(shift, axis=1).clip(1e-9))[:, None]
    return fill_gaps(shift, stance)


def _sole_height(height: Array, stance: Array, carried: Array, sole: Array) -> Array:
    """Return a sole's height [frames]: zero in stance, and in swing the captured arc with its ends
    on the floor.

    While the other foot has the body `carried`, a swinging foot also gets room to pass.
    """
    clearance = SWING_CLEARANCE * smoothstep(speed(sole[..., :2]).min(axis=1), 0.3, 1.2)
    clearance *= smooth(carried, 0.04).clip(0, 1)
    if stance.any():
        height = height - fill_gaps(height, stance)
        clearance *= smoothstep(ndimage.distance_transform_edt(~stance) / FPS, 0, 0.1)
    return np.where(stance, 0.0, np.maximum(height, clearance))
