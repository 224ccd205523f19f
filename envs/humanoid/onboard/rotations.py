"""Quaternions, wxyz, on the last axis of arrays of any shape."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

DOWN = np.array([0.0, 0.0, -1.0])
LEANING, INVERTED = (0.15, 0.37), (0.67, 0.97)
"""Tilts from 45 to 75 and from 110 to 160 degrees, as the squared sines of their halves."""
_PRODUCT = np.zeros((4, 4, 4))
_PRODUCT[np.arange(4)[:, None], np.arange(4), np.arange(4)[:, None] ^ np.arange(4)] = [
    [1, 1, 1, 1],
    [1, -1, 1, -1],
    [1, -1, -1, 1],
    [1, 1, -1, -1],
]
"""Hamilton's table: units i and j multiply to unit i xor j, with these signs."""
_CONJUGATE = np.array([1.0, -1.0, -1.0, -1.0])
_MATRIX = np.einsum("ajk,kbi,b->abij", _PRODUCT, _PRODUCT, _CONJUGATE)[..., 1:, 1:]


def _pairs(a: Array, b: Array) -> Array:
    products: Array = a[..., :, None] * b[..., None, :]
    return products.reshape(*products.shape[:-2], 16)


def multiply(a: Array, b: Array) -> Array:
    """Compose the rotations: `b` acts first, and then `a`."""
    return np.asarray(_pairs(a, b) @ _PRODUCT.reshape(16, 4))


def inverse(quat: Array) -> Array:
    """Invert unit quaternions."""
    return np.asarray(quat * _CONJUGATE)


def matrix(quat: Array) -> Array:
    """Convert unit quaternions to rotation matrices [..., 3, 3]."""
    return np.reshape(_pairs(quat, quat) @ _MATRIX.reshape(16, 9), (*quat.shape[:-1], 3, 3))


def rotate(quat: Array, vector: Array) -> Array:
    """Rotate vectors [..., 3]."""
    return np.asarray(matrix(quat) @ vector[..., None])[..., 0]


def normalised(values: Array) -> Array:
    """Scale the last axis to length 1."""
    return np.asarray(values / np.sqrt(np.sum(values**2, axis=-1, keepdims=True) + 1e-300))


def tilt_kept(quat: Array, span: tuple[float, float]) -> Array:
    """Return factors [..., 4] that keep none of a quaternion's tilt while that of `quat` is short
    of `span`, and all of it past that."""
    share = (quat[..., 1:2] ** 2 + quat[..., 2:3] ** 2 - span[0]) / (span[1] - span[0])
    return np.asarray([1, 0, 0, 1] + share.clip(0, 1) * [0, 1, 1, 0])


def turn(own: Array, goal: Array) -> Array:
    """Return the rotation about the vertical that takes the heading of `goal` to that of `own`.

    An upright body's heading is the part of its rotation that is about the vertical. But that
    changes as a lying body rolls, and has no meaning upside down. So for a `goal` that leans, it
    is that part of the rotation between the two, which is sound whenever they are alike.
    """
    rotation = multiply(own * tilt_kept(goal, LEANING), inverse(goal))
    return normalised(rotation * [1, 0, 0, 1] + [1e-12, 0, 0, 0])


def heading_frame(goal: Array) -> Array:
    """Return the frame that turns with `goal` about the vertical alone. No such frame is continuous
    at every tilt, so toward upside down it gives way to the body's own."""
    return normalised(goal * tilt_kept(goal, INVERTED))


def between(a: Array, b: Array) -> Array:
    """Return the shorter rotation from `a` to `b`, in `a`'s frame."""
    quat = multiply(inverse(a), b)
    return np.asarray(quat * np.copysign(1, quat[..., :1]))


def from_vector(vector: Array) -> Array:
    """Convert rotation vectors [..., 3], in radians, to quaternions."""
    half = np.sqrt(np.sum(vector**2, axis=-1, keepdims=True)) / 2 + 1e-300
    return np.concatenate([np.cos(half), vector * (np.sin(half) / half / 2)], axis=-1)


def to_vector(quat: Array) -> Array:
    """Convert quaternions to rotation vectors [..., 3], in radians."""
    sine = np.sqrt(np.sum(quat[..., 1:] ** 2, axis=-1, keepdims=True)) + 1e-300
    return np.asarray(quat[..., 1:] * (2 * np.arctan2(sine, quat[..., :1]) / sine))


def mix(a: Array, b: Array, share: Any) -> Array:
    """Interpolate poses (position, quaternion, joints), `share` of the way from `a` to `b`."""
    mixed: Array = a + share * (b - a)
    side = np.copysign(1, np.sum(a[..., 3:7] * b[..., 3:7], axis=-1, keepdims=True))
    mixed[..., 3:7] = normalised(a[..., 3:7] + share * (side * b[..., 3:7] - a[..., 3:7]))
    return mixed
