"""What a motion asks of the robot's body, before any joint angle is known."""

from dataclasses import dataclass

import numpy as np

from simgym.utils.arrays import Array


@dataclass(frozen=True)
class Targets:
    """World-frame goals at the clip rate and the robot's size. Z is up, and rotations are
    matrices whose columns point forward, left and up."""

    pelvis_position: Array
    """[frames, 3]"""
    pelvis_rotation: Array
    """[frames, 3, 3]"""
    torso_rotation: Array
    """[frames, 3, 3]"""
    foot_position: Array
    """[frames, side, 3]: the ankles."""
    foot_rotation: Array
    """[frames, side, 3, 3]"""
    arm_directions: Array
    """[frames, side, 3, 3]: unit vectors along the upper arm, the forearm and the hand."""


def transform(rotations: Array, vectors: Array) -> Array:
    """Apply matrices [..., 3, 3] to vectors [..., 3], with broadcasting."""
    rotated: Array = (rotations @ vectors[..., None])[..., 0]
    return rotated


def unit(vectors: Array) -> Array:
    """Scale vectors [..., 3] to length 1."""
    scaled: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return scaled


def frame_from(left: Array, up: Array) -> Array:
    """Build the rotations whose third column is `up` and whose second is nearest to `left`."""
    up = unit(up)
    forward = unit(np.cross(left, up))
    return np.stack([forward, np.cross(up, forward), up], axis=-1)
