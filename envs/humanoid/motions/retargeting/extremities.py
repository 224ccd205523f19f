"""The axes of a capture's feet and hands, which joint positions alone do not give."""

from dataclasses import replace

import numpy as np

from simgym.utils.arrays import Array

from ..bvh import Bvh
from ..signals import SMOOTHING_SECONDS, smooth
from ..targets import across, transform, unit

_TOE_PITCH = 0.38
"""Radians by which the bone from the ankle to the toes points below a flat sole, in most rigs."""


def tip(bvh: Bvh, joint: int) -> Array:
    """Find the longest bone that leaves `joint`, in its frame. Bones of no length are looked
    through."""
    here, offsets = {joint}, [np.zeros(3)]
    for index, child in enumerate(bvh.joints):
        if child.parent in here:
            offsets.append(child.offset)
            if not child.offset.any():
                here.add(index)
    return max(offsets, key=lambda offset: float(offset @ offset))


def foot_axes(
    ankle: Array, leg: Array, toe: Array, floor: Array, rest: Array | None, frame_time: float
) -> tuple[Array, Array]:
    """Estimate a sole's left and up directions [frames, 3], from the frames where it is flat.

    Args:
        ankle: The ankle's rotations [frames, 3, 3].
        leg: The hip's, the knee's and the ankle's positions [frames, 3, 3], in leg lengths.
        toe: The bone to the toes, in the ankle's frame.
        floor: The height of the body's lowest joint [frames].
        rest: The skeleton's forward, left and up axes as columns, if its rest pose stands.
    """
    position, shin = leg[:, 2], unit(leg[:, 1] - leg[:, 2])
    hinge = transform(ankle.mT, np.cross(leg[:, 1] - leg[:, 0], -shin)).mean(axis=0)
    may_stand = (shin[:, 2] > 0.7) & (position[:, 2] < floor + 0.15)
    may_stand &= leg[:, 0, 2] > position[:, 2] + 0.4  # not a drawn-up leg of a body that lies
    if may_stand.mean() > 0.02:
        toe_position = position + 0.18 * transform(ankle, unit(toe))
        both = smooth(np.stack([position, toe_position], axis=1), SMOOTHING_SECONDS, 1 / frame_time)
        speeds = np.linalg.norm(np.gradient(both, frame_time, axis=0), axis=-1)
        unrest = (both[..., 2].sum(axis=1) + 0.1 * speeds.sum(axis=1))[may_stand]
        flat = unrest <= np.quantile(unrest, 0.02) + 0.023
        up = unit(np.median(ankle[may_stand][flat, 2], axis=0))  # the world's z, in its frame
    elif rest is not None:
        up = rest[:, 2]
    else:
        up = unit(transform(ankle.mT, shin).mean(axis=0))
        if toe.any():
            up = np.cos(_TOE_PITCH) * across(up, unit(toe)) - np.sin(_TOE_PITCH) * unit(toe)
    left = np.cross(up, unit(toe))
    if np.linalg.norm(left) < 0.2:  # With no toe bone, the foot points the way the knee bends.
        left = hinge
    return transform(ankle, unit(left)), transform(ankle, up)


def palm_joint(bvh: Bvh, wrist: int) -> int:
    """Find the joint that carries the palm. Some rigs twist at the wrist, and bend one joint on."""
    children = [i for i, joint in enumerate(bvh.joints) if joint.parent == wrist and joint.channels]
    forearm = bvh.joints[wrist].offset
    if not children or not forearm.any() or len(bvh.frames) < 2:
        return wrist
    poses = replace(bvh, frames=bvh.frames[1 :: 1 + len(bvh.frames) // 50]).world_poses([wrist])
    local = poses[bvh.joints[wrist].parent][1].mT @ poses[wrist][1]
    twists, bends = (np.ptp(part, axis=0).max() for part in (local, local @ unit(forearm)))
    if bends > 0.03 or twists < 2 * bends:
        return wrist
    return max(children, key=lambda i: unit(bvh.joints[i].offset + tip(bvh, i)) @ forearm)


def hand_axes(
    palm: Array, bone: Array, upper_arm: Array, arm: Array, rest: Array | None
) -> tuple[Array, Array]:
    """Return the directions [frames, 3] along a hand, and across it toward the thumb.

    Args:
        palm, upper_arm: The rotations [frames, 3, 3] of those joints.
        bone: The direction of the hand, in the palm's frame.
        arm: The shoulder's, the elbow's and the wrist's positions [frames, 3, 3].
        rest: The skeleton's forward, left and up axes as columns, if its rest pose stands.
    """
    along = unit(bone)
    if rest is not None and abs(along @ rest[:, 0]) < 0.7:
        thumb = rest[:, 0]  # as in a T-pose, an A-pose, and with hanging arms
    else:
        # With no twist, the thumb points the way that the elbow bends.
        upper, fore = unit(np.diff(arm, axis=1)).swapaxes(0, 1)
        thumb = np.cross(transform(upper_arm.mT, np.cross(upper, fore)).mean(axis=0), along)
    return transform(palm, along), transform(palm, across(thumb, along))
