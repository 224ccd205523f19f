"""The columns of an imagined state, and of the table that has a row for each reference frame."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from simgym.utils.arrays import Array

from ..onboard.rotations import turn


class Columns:
    """Names the runs of columns in a row."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        ends = np.cumsum(list(sizes.values())).tolist()
        self.spans = {
            name: slice(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)
        }
        self.size: int = ends[-1]

    @classmethod
    def of(cls, parts: Mapping[str, Array]) -> "Columns":
        """Lay out arrays [rows, size] side by side."""
        return cls({name: values.shape[1] for name, values in parts.items()})

    def split(self, row: Array) -> SimpleNamespace:
        """Give each run of `row` [..., size] as an attribute."""
        return SimpleNamespace(**{name: row[..., span] for name, span in self.spans.items()})

    def join(self, parts: Mapping[str, Any]) -> Array:
        """Undo `split`."""
        return np.concatenate([parts[name] for name in self.spans], -1)


def state_columns(joints: int, past_readings: int, jitters: bool) -> Columns:
    """Lay out a state. The centre of mass stands for the pelvis's place and velocity, since only
    the ground's forces move it, whatever the limbs do. Its orientation and its vectors are in a
    level frame that turns with the reference, so that a step looks alike at any heading."""
    reading = {"quat": 4, "angles": joints, "spin": 3, "speeds": joints}
    moving = {
        "offset": 2,  # from the reference's centre of mass, along the floor
        "height": 1,
        "velocity": 3,
        "anchor": 2,  # a moving average of `offset`
        "action": joints,
        "past": past_readings * sum(reading.values()),
        "frame": 1,
    }
    episode = {
        "zeros": joints,  # the encoders' errors
        "scales": 3,  # of the friction, the motors' strength and the mass
        "shift": 3,  # of the heaviest body's centre of mass
        "lateness": past_readings + 1,  # the weight of each reading in what is sensed
        "noises": 3,  # of observations, of the IMU, and the speed of pushes
        "jitter": 5 * jitters,  # the size of the reference's noise, and its origin in four words
    }
    return Columns(reading | moving | episode)


def yaws(quats: Array) -> Array:
    """Return how far orientations [frames, 4] have turned about the vertical, [frames, 1] in
    radians from the world's x. It has no jump at any tilt."""
    steps = np.vstack([quats[:1], turn(quats[1:], quats[:-1])])
    return np.cumsum(2 * np.arctan2(steps[:, 3:], steps[:, :1]), axis=0)


def half_angle(yaw: Array) -> tuple[Array, Array]:
    """Return the w and the z of a turn's quaternion."""
    return np.cos(yaw / 2), np.sin(yaw / 2)


def turned(columns: Mapping[str, Array], w: Array, z: Array) -> dict[str, Array]:
    """Turn any "quat", "offset" and "velocity" of `columns` about the vertical, by the quaternion
    with `w` and `z` [..., 1]."""
    found, (cosine, sine) = dict(columns), (w * w - z * z, 2 * w * z)
    if "quat" in found:
        found["quat"] = w * found["quat"] + z * found["quat"][..., ::-1] * [-1, -1, 1, 1]
    for name in (name for name in ("offset", "velocity") if name in found):
        level, rest = found[name][..., :2], found[name][..., 2:]
        found[name] = np.concatenate([cosine * level + sine * level[..., ::-1] * [-1, 1], rest], -1)
    return found
