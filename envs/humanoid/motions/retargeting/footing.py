"""Find where a motion's feet stand, and plant them there: on the ground, flat, and not sliding."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from simgym.utils.arrays import Array

from ...model.robot import Robot
from ..clip import FPS
from ..signals import envelope, fill_gaps, runs, smooth, smoothstep, speed
from ..targets import Ground, Targets, flat_ground, transform

STANCE_SPEED = 0.25
"""A heel or toe slower than this (m/s), plus a share of the pelvis's speed, may be standing."""
STANCE_HEIGHT = 0.05
MIN_FALL = 2.0
"""A pelvis that accelerates downward by less than this, in m/s^2, is not in flight."""
MAX_SLIDE_CORRECTION = 0.06
MAX_STEP_ERROR = 0.06
"""A foot that stands within this many metres of a scene's surface is put on it."""
SWING_CLEARANCE = 0.025
TILTED = (0.3, 0.6)
"""Between these cosines of its tilt, a foot goes from resting on its heel, side or instep, where it
is left as it is, to standing."""
_MOST_GIVE = 0.06
MAX_LEG_EXTENSION = 0.988
"""The share of its length to which a leg may stretch. A straight knee is a singularity."""


def plant_feet(targets: Targets, robot: Robot, scene: Ground | None = None) -> Targets:
    """Plant a motion's standing feet. Its ground is made level at z = 0, but in a `scene` it keeps
    its heights, and feet that stand near a surface are put on it."""
    soles, body = sole_points(targets, robot), targets.body_points
    body = np.empty((len(soles), 0, 3)) if body is None else body
    give = find_give(targets.foot_rotation, soles, body)
    stance, touching = _find_support(soles, give, body, targets.pelvis_position)
    if scene:
        targets, stance = _enter_scene(targets, robot, stance, scene)
        # A slope tilts the feet that stand on it.
        level = np.ptp(scene(sole_points(targets, robot)), axis=2) < 0.005
    upright = _flatten(targets.foot_rotation, stance & level if scene else stance)
    targets = replace(targets, foot_rotation=upright)

    soles = sole_points(targets, robot)
    height = soles[..., 2].min(axis=2) - robot.sole_radius
    standing, floor = stance[:, 0] | stance[:, 1], np.zeros(len(soles))
    if not scene:
        supports = np.where(
            np.hstack([stance, touching]), np.hstack([height + give, body[..., 2]]), np.inf
        )
        floor = smooth(fill_gaps(supports.min(axis=1), standing | touching.any(axis=1)), 0.1)
    shift = np.zeros_like(targets.foot_position)
    for side in range(2):
        sole, stands = soles[:, side], stance[:, side]
        shift[:, side, :2] = stop_sliding(sole, stands)
        above = height[:, side] - floor
        steps = _step_heights(above, stands, sole, scene) if scene else 0.0
        shift[:, side, 2] = steps + _sole_height(above - steps, stands, standing, sole) - above
    lowered = targets.shifted(-floor[:, None] * [0, 0, 1])
    return replace(lowered, foot_position=lowered.foot_position + shift)


def bring_within_reach(targets: Targets, robot: Robot, ground: Ground = flat_ground) -> Targets:
    """Lower the pelvis to the feet that are on the ground, and draw in those that are not."""
    reach = MAX_LEG_EXTENSION * robot.leg_length
    hips = targets.pelvis_position[:, None] + transform(
        targets.pelvis_rotation[:, None], robot.hip_points
    )
    legs, soles = targets.foot_position - hips, sole_points(targets, robot)
    near_floor = 1 - smoothstep((soles[..., 2] - ground(soles)).min(axis=2), 0.01, 0.06)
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


def _is_slow(speeds: Array, pelvis: Array) -> Array:
    return np.asarray(speeds < STANCE_SPEED + 0.25 * speed(pelvis[:, :2])[:, None])


def find_give(feet: Array, soles: Array, body: Array) -> Array:
    """Return how far [frames, side] each foot may be under the floor, in metres. Behind a knee
    that is down, a human's toes fold, and the robot's stiff sole says little about the floor."""
    gap = body[..., 2].min(axis=1, initial=np.inf)[:, None] - soles[..., 2].min(axis=2)
    tilted = 1 - smoothstep(feet[..., 2, 2], *TILTED)
    return np.asarray(tilted * (1 - smoothstep(gap, _MOST_GIVE, 2 * _MOST_GIVE)) * _MOST_GIVE)


def _find_support(soles: Array, give: Array, body: Array, pelvis: Array) -> tuple[Array, Array]:
    """Return whether each foot stands [frames, side], and whether each of the other parts `body`
    [frames, parts, 3] rests on the floor."""
    height = np.hstack([soles[..., 2].min(axis=2) + give, body[..., 2]])
    is_lowest = height.argmin(axis=1)[:, None] == np.arange(height.shape[1])
    speeds = np.hstack([speed(soles).min(axis=2), speed(body)])
    slow = _is_slow(speeds, pelvis)
    # Feet are also slow at the top of a jump, so the floor is a median. It is a running one,
    # since a capture's floor is seldom level.
    floor, resting = height.min(axis=1), (slow & is_lowest).any(axis=1)
    if resting.any():
        floor[resting] = ndimage.median_filter(floor[resting], 51, mode="reflect")
        floor = fill_gaps(floor, resting)
    else:
        floor[:] = np.quantile(floor, 0.1)
    above = height - floor[:, None]
    above[:, :2] -= 2 * give
    support = slow & (above < STANCE_HEIGHT)

    # A pelvis that is not falling is being carried, even if what is under it slides or rolls.
    acceleration = np.pad(np.diff(smooth(pelvis[:, 2], 0.03), 2)[1:-1], 2, "edge") * FPS**2
    unexplained = (acceleration > -MIN_FALL) & ~support.any(axis=1)
    may_bear = speeds < 5 * STANCE_SPEED
    may_bear[:, 2:] = True
    support |= unexplained[:, None] & is_lowest & may_bear & (above < 2.5 * STANCE_HEIGHT)
    steady = np.asarray(ndimage.median_filter(support, (3, 1), mode="nearest"))
    steady = steady if steady.any() else np.asarray(height == height.min())
    return steady[:, :2], steady[:, 2:]


def _enter_scene(
    targets: Targets, robot: Robot, stance: Array, scene: Ground
) -> tuple[Targets, Array]:
    """Put the start of a motion on the scene's surface, and find the feet that stand on steps."""
    soles = sole_points(targets, robot)
    parts = [soles.reshape(len(soles), -1, 3) - [0, 0, robot.sole_radius], targets.body_points]
    points = np.hstack([part for part in parts if part is not None])[: FPS // 2]
    lowest = points[np.arange(len(points)), points[..., 2].argmin(axis=1)]
    rise = np.median(scene(lowest * [1, 1, 0] + [0, 0, robot.leg_length]) - lowest[:, 2])
    targets = targets.shifted(np.tile([0, 0, rise], (len(soles), 1)))
    soles[..., 2] += rise
    on_a_surface = (soles[..., 2] - scene(soles)).min(axis=2) < MAX_STEP_ERROR
    still = _is_slow(speed(soles).min(axis=2), targets.pelvis_position)
    return targets, stance | ndimage.median_filter(on_a_surface & still, (5, 1), mode="nearest")


def _step_heights(height: Array, stance: Array, sole: Array, scene: Ground) -> Array:
    """Return the height [frames] of what a sole stands on, with straight lines between stances."""
    steps, gap = height.copy(), (sole[..., 2] - scene(sole)).min(axis=1)
    for span in runs(stance):
        surface = np.median(sole[span, :, 2].min(axis=1) - gap[span])
        own = np.median(height[span])
        steps[span] = surface if abs(own - surface) < MAX_STEP_ERROR else own
    return fill_gaps(steps, stance) if stance.any() else 0 * steps


def _flatten(rotations: Array, stance: Array) -> Array:
    """Take the roll, and any slight pitch, out of standing feet. Heel and toe rolls remain."""
    foot = Rotation.from_matrix(rotations.reshape(-1, 3, 3))
    heading = Rotation.from_quat(foot.as_quat() * [0, 0, 1, 1] + [0, 0, 0, 1e-12])
    tilt = (heading.inv() * foot).as_rotvec()
    weight = (smooth(stance, 0.04).clip(0, 1) * smoothstep(rotations[..., 2, 2], *TILTED)).ravel()
    tilt[:, 0] *= 1 - weight
    tilt[:, 1] *= 1 - weight * (1 - smoothstep(np.abs(tilt[:, 1]), 0.05, 0.3))
    return np.asarray((heading * Rotation.from_rotvec(tilt)).as_matrix()).reshape(rotations.shape)


def stop_sliding(sole: Array, stance: Array) -> Array:
    """Return the shift [frames, 2] that holds still the lowest of points [frames, points, 3]."""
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
