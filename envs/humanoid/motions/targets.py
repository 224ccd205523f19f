"""What a motion asks of the robot's body, before any joint angle is known."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from simgym.utils.arrays import Array


@dataclass(frozen=True)
class Targets:
    """World-frame goals at the clip rate and the robot's size. Z is up, and rotations are
    matrices whose columns point forward, left and up."""

    pelvis_position: Array
    """[frames, 3]: where the robot's root is, if it is the pelvis or the waist is straight."""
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
    thumb_directions: Array | None = None
    """[frames, side, 3]: unit vectors across the hands, toward the thumbs."""
    body_points: Array | None = None
    """[frames, parts, 3]: the lowest points of the hands, the knees, the elbows, the hips and the
    chest. Where one is on the ground, so is that part of the robot."""

    def frames(self, span: slice) -> Self:
        """Return a part of the motion."""
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{k: v[span] for k, v in parts.items() if v is not None})

    def shifted(self, shift: Array) -> Self:
        """Move the whole body by `shift` [frames, 3]."""
        return replace(
            self,
            pelvis_position=self.pelvis_position + shift,
            foot_position=self.foot_position + shift[:, None],
            body_points=None if self.body_points is None else self.body_points + shift[:, None],
        )

    def rotated(self, rotation: Array) -> Self:
        """Turn the whole motion about the origin, by a matrix [3, 3]."""
        parts = {field.name: getattr(self, field.name) for field in fields(self)}
        turned = {
            name: rotation @ part if name.endswith("rotation") else part @ rotation.T
            for name, part in parts.items()
            if part is not None
        }
        return replace(self, **turned)


Ground = Callable[[Array], Array]
"""Gives the height [...] of the surface under points [..., 3]."""


def flat_ground(points: Array) -> Array:
    """Return the height of a floor at z = 0."""
    return np.zeros(points.shape[:-1])


def transform(rotations: Array, vectors: Array) -> Array:
    """Apply matrices [..., 3, 3] to vectors [..., 3], with broadcasting."""
    rotated: Array = (rotations @ vectors[..., None])[..., 0]
    return rotated


def unit(vectors: Array) -> Array:
    """Scale vectors [..., 3] to length 1."""
    scaled: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return scaled


def across(vectors: Array, axes: Array) -> Array:
    """Return the unit vectors [..., 3] at right angles to unit `axes` and nearest `vectors`."""
    return unit(vectors - axes * np.sum(vectors * axes, axis=-1, keepdims=True))


def frame_from(left: Array, up: Array) -> Array:
    """Build the rotations whose third column is `up` and whose second is nearest to `left`."""
    up = unit(up)
    forward = unit(np.cross(left, up))
    return np.stack([forward, np.cross(up, forward), up], axis=-1)
