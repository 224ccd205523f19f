"""From a captured human to `Targets`.

Skeletons disagree on units, axes and rest pose, so nothing here relies on those. Limbs are read
from joint positions, and the pelvis and the feet are calibrated from the motion itself.
"""

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ..model.robot import Robot
from ..model.robot_map import SIDES
from .bvh import Bvh
from .clip import FPS, MIN_FRAMES
from .signals import remove_spikes, resample, smooth
from .skeleton import LIMBS, ROLES
from .targets import Targets, frame_from, transform, unit

SMOOTHING_SECONDS = 0.018
"""A Gaussian of this deviation halves the power at 7 Hz, above which capture is mostly noise."""
SPIKE_METRES = 0.12
SPIKE_RADIANS = 0.3
ARM_SPLAY = 0.25
"""Radians by which a hanging arm is swung outward: the robot's hips are wider than a human's."""


def human_targets(
    bvh: Bvh, roles: dict[str, int], robot: Robot, source: str, up_axis: str | None = None
) -> Targets:
    """Scale a capture to the robot's legs, clean it, and resample it to the clip rate."""
    lineages = zip(*(bvh.lineage(roles[f"{side}_hip"]) for side in SIDES), strict=False)
    shared = [left for left, right in lineages if left == right]
    if not shared:
        raise UserError(f"{source}: the two hips belong to different skeletons.")
    poses = bvh.world_poses(list(roles.values()))
    points = np.stack([poses[roles[role]][0] for role in ROLES], axis=1).reshape(-1, 2, 2, 3, 3)
    bones = np.linalg.norm(np.diff(points, axis=3), axis=-1).mean(axis=0)
    spans = np.linalg.norm(points[:, :, 0, 0] - points[:, :, 1, 0], axis=-1).mean(axis=0)
    if min(bones.min(), spans.min()) <= 1e-3 * bones.max():
        raise UserError(f"{source}: two mapped joints coincide. Check the offsets and the map.")
    points = points * robot.leg_length / bones[0].sum(axis=1).mean()

    first = int(_starts_with_calibration_pose(points))
    if round((len(points) - first - 1) * bvh.frame_time * FPS) + 1 < MIN_FRAMES:
        raise UserError(f"{source}: the motion is too short. It needs {(MIN_FRAMES - 1) / FPS} s.")
    upright = _upright_rotation(points[first:], up_axis)
    legs, arms = np.moveaxis(transform(upright, points[first:]), 1, 0)  # [frames, side, joint, 3]

    def rotation(joint: int) -> Array:
        rotated: Array = upright @ poses[joint][1][first:]
        return rotated

    def clean(vectors: Array, tolerance: float = SPIKE_RADIANS) -> Array:
        return _clean(vectors, tolerance, 1 / bvh.frame_time)

    hips = legs[:, :, 0].mean(axis=1)
    spine = unit(arms[:, :, 0].mean(axis=1) - hips)
    pelvis = frame_from(
        clean(unit(legs[:, 0, 0] - legs[:, 1, 0])), clean(_pelvis_up(rotation(shared[-1]), spine))
    )
    torso = frame_from(clean(unit(arms[:, 0, 0] - arms[:, 1, 0])), clean(spine))
    position = clean(hips, SPIKE_METRES) - transform(pelvis, robot.hip_points.mean(axis=0))
    robot_hips = position[:, None] + transform(pelvis[:, None], robot.hip_points)

    feet, hands = [], []
    for side in range(2):
        ankle, wrist = roles[LIMBS[side][2]], roles[LIMBS[2 + side][2]]
        left, up = _foot_axes(rotation(ankle), legs[:, side], _tip(bvh, ankle), bvh.frame_time)
        feet.append(frame_from(clean(left), clean(up)))
        forearm = arms[:, side, 2] - arms[:, side, 1]
        tip = _tip(bvh, wrist)
        hands.append(transform(rotation(wrist), tip) if tip.any() else forearm)
    segments = np.concatenate([np.diff(arms, axis=2), np.stack(hands, axis=1)[:, :, None]], axis=2)
    return Targets(
        pelvis_position=position,
        pelvis_rotation=pelvis,
        torso_rotation=torso,
        foot_position=robot_hips + clean(legs[:, :, 2] - legs[:, :, 0], SPIKE_METRES),
        foot_rotation=np.stack(feet, axis=1),
        arm_directions=splay(unit(clean(unit(segments))), torso),
    )


def _starts_with_calibration_pose(points: Array) -> bool:
    """Tell whether frame 0 is a T-pose or rest pose: the body jumps from it, and then moves on."""
    start = points[:12].reshape(-1, len(ROLES), 3)
    steps = np.linalg.norm(np.diff(start, axis=0), axis=-1).max(axis=1)
    return len(steps) > 1 and bool(steps[0] > max(0.06, 5 * np.median(steps[1:])))


def _upright_rotation(points: Array, up_axis: str | None) -> Array:
    """Return the rotation that takes the file's vertical axis to +z."""
    if up_axis is None:
        rise = (points[:, 1, :, 0] - points[:, 0, :, 2]).mean(axis=(0, 1))  # ankles to shoulders
        up = _nearest_axis(rise)
    else:
        up = np.eye(3)["xyz".index(up_axis[-1])] * (-1 if up_axis[0] == "-" else 1)
    return frame_from(np.roll(np.abs(up), -1), up).T


def _nearest_axis(vector: Array) -> Array:
    axis = np.abs(vector).argmax()
    signed: Array = np.eye(3)[axis] * np.copysign(1, vector[axis])
    return signed


def _pelvis_up(pelvis: Array, spine: Array) -> Array:
    """Return the pelvis joint's own axis that points along the spine, or else the spine's mean."""
    local = unit(transform(pelvis.mT, spine).mean(axis=0))
    axis = _nearest_axis(local)
    return transform(pelvis, axis if axis @ local > np.cos(np.radians(35)) else local)


def _tip(bvh: Bvh, joint: int) -> Array:
    """Find the longest bone that leaves `joint`, in its frame. Bones of no length are looked
    through."""
    here, offsets = {joint}, [np.zeros(3)]
    for index, child in enumerate(bvh.joints):
        if child.parent in here:
            offsets.append(child.offset)
            if not child.offset.any():
                here.add(index)
    return max(offsets, key=lambda offset: float(offset @ offset))


def _foot_axes(ankle: Array, leg: Array, toe: Array, frame_time: float) -> tuple[Array, Array]:
    """Estimate the sole's left and up directions [frames, 3], from the frames where the foot is
    flat."""
    position = leg[:, 2]
    toe_position = position + 0.12 * transform(ankle, unit(toe))
    both = smooth(np.stack([position, toe_position], axis=1), SMOOTHING_SECONDS, 1 / frame_time)
    speeds = np.linalg.norm(np.gradient(both, frame_time, axis=0), axis=-1)
    unrest = both[..., 2].sum(axis=1) + 0.1 * speeds.sum(axis=1)
    flat = unrest <= np.quantile(unrest, 0.02) + 0.015
    up = unit(np.median(ankle[flat, 2], axis=0))  # the world's z, in the ankle's frame
    left = np.cross(up, unit(toe))
    if np.linalg.norm(left) < 0.2:
        # No toe bone to go by: the foot points the way the knee bends.
        hinge = np.cross(leg[:, 1] - leg[:, 0], leg[:, 2] - leg[:, 1])
        left = transform(ankle.mT, hinge).mean(axis=0)
    return transform(ankle, unit(left)), transform(ankle, up)


def _clean(vectors: Array, tolerance: float, fps: float) -> Array:
    """Remove spikes and jitter from vectors [frames, ..., 3], and resample them to the clip
    rate."""
    tracks = np.moveaxis(vectors.reshape(len(vectors), -1, 3), 1, 0)
    repaired = np.stack([remove_spikes(track, tolerance, fps) for track in tracks], axis=1)
    return resample(smooth(repaired.reshape(vectors.shape), SMOOTHING_SECONDS, fps), fps)


def splay(directions: Array, torso: Array) -> Array:
    """Swing hanging arms' `directions` [frames, side, 3, 3] outward from `torso` [frames, 3, 3]."""
    hanging = np.clip(-transform(torso.mT[:, None, None], directions)[..., 2:], 0, 1)
    outward = torso[:, None, None, :, 1] * np.array([1, -1])[:, None, None]
    return unit(directions + ARM_SPLAY * hanging * outward)
