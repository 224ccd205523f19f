"""What the channels of a BVH joint do to it."""

import numpy as np

from simgym.jit import kernel
from simgym.utils.arrays import Array

CHANNELS = [axis + kind for kind in ("position", "rotation") for axis in "xyz"]


def channel_poses(frames: Array, channels: dict[str, int], offset: Array) -> tuple[Array, Array]:
    """Compute a joint's positions [frames or 1, 3] and rotations [frames, 3, 3] in its parent's
    frame. `channels` gives the column of `frames` for each of its channels, in the file's order."""
    positions, rotations = np.empty((len(frames), 3)), np.empty((len(frames), 3, 3))
    kinds = np.array([CHANNELS.index(channel) for channel in channels])
    _apply_channels(frames.take(list(channels.values()), 1), kinds, offset, positions, rotations)
    # Position channels replace the offset, but some exporters fill unused ones with zeros.
    return (positions if kinds.min() < 3 and positions.any() else offset[None]), rotations


def true_offset(frames: Array, channels: dict[str, int], offset: Array) -> Array:
    """Return the bone that a joint's position channels hold steady, or else its stated offset."""
    if not set(CHANNELS[:3]) <= set(channels):
        return offset
    positions = frames[:, [channels[channel] for channel in CHANNELS[:3]]]
    bone: Array = np.median(positions, axis=0)
    return bone if positions.std(axis=0).max() < 0.05 * np.abs(bone).max() else offset


@kernel
def _apply_channels(
    values: Array, kinds: Array, offset: Array, positions: Array, rotations: Array
) -> None:
    """Fill a joint's poses from `values` [frames, channels], whose `kinds` index `CHANNELS`."""
    for frame in range(len(values)):
        matrix = rotations[frame]
        for row in range(3):
            positions[frame, row] = offset[row]
            for column in range(3):
                matrix[row, column] = row == column
        for channel, kind in enumerate(kinds):
            if kind < 3:
                positions[frame, kind] = values[frame, channel]
                continue
            angle, first, second = (
                np.radians(values[frame, channel]),
                (kind + 1) % 3,
                (kind + 2) % 3,
            )
            cos, sin = np.cos(angle), np.sin(angle)
            for row in range(3):
                a, b = matrix[row, first], matrix[row, second]
                matrix[row, first], matrix[row, second] = cos * a + sin * b, cos * b - sin * a
