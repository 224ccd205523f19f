"""What the disturbances of signals do to the rows of a batch, in one pass each.

`values` holds one row for each of `ids`, and is changed in place. The other arrays hold every env.
"""

import numpy as np

from simgym.disturbances.streams import Streams, fill_coarse_normal, fill_normal, gaussian_quantiles
from simgym.jit import kernel
from simgym.utils.arrays import Array


def _as_bytes(array: Array, *leading: int) -> Array:
    """So that one compiled kernel serves every shape and type."""
    return array.reshape(*leading, -1).view(np.uint8)


def delay(values: Array, ids: Array, ring: Array, head: Array, steps: Array) -> None:
    """Put `values` into `ring` [envs, slots, ...] at `head`, and take out those of `steps` ago."""
    _delay(_as_bytes(values, len(ids)), ids, _as_bytes(ring, *ring.shape[:2]), head, steps)


def repeat_lost(values: Array, ids: Array, last: Array, lost: Array) -> None:
    """Replace the values that are `lost` by the `last` ones, and remember the others."""
    _repeat_lost(_as_bytes(values, len(ids)), ids, _as_bytes(last, len(last)), lost)


class Noiser:
    """Adds Gaussian noise, and clips."""

    def __init__(self, scale: Array, low: Array, high: Array) -> None:
        self._limits = [
            np.broadcast_to(x, low.shape).astype(float).ravel() for x in (scale, low, high)
        ]
        self._noise = np.empty(-(-low.size // 4) * 4, np.float32)

    def add(self, values: Array, ids: Array, std: Array, streams: Streams) -> None:
        rows, places = values.reshape(len(ids), -1), streams.take(ids, len(self._noise))
        draws = places, gaussian_quantiles(), self._noise
        scale, low, high = self._limits
        _add_noise(rows, ids, std, *draws, scale, low, high, values.dtype == np.uint8)


@kernel
def _copy(source: Array, target: Array) -> None:
    for j in range(len(source)):
        target[j] = source[j]


@kernel
def _delay(values: Array, ids: Array, ring: Array, head: Array, steps: Array) -> None:
    for i in range(len(ids)):
        env = ids[i]
        _copy(values[i], ring[env, head[env] % ring.shape[1]])
        # Until the episode is as old as the delay, slot 0 holds what it began with.
        _copy(ring[env, max(head[env] - steps[env], 0) % ring.shape[1]], values[i])


@kernel
def _repeat_lost(values: Array, ids: Array, last: Array, lost: Array) -> None:
    for i in range(len(ids)):
        if lost[ids[i]]:
            _copy(last[ids[i]], values[i])
        else:
            _copy(values[i], last[ids[i]])


@kernel
def _add_noise(
    values: Array,
    ids: Array,
    std: Array,
    places: Array,
    quantiles: Array,
    noise: Array,
    scale: Array,
    low: Array,
    high: Array,
    are_bytes: bool,
) -> None:
    rounding = 0.5 if are_bytes else 0.0
    for i in range(len(ids)):
        if are_bytes:
            fill_coarse_normal(places[i], quantiles, noise)
        else:
            fill_normal(places[i], quantiles, noise)
        row, size = values[i], std[ids[i]]
        for j in range(len(row)):
            value = row[j] + size * scale[j] * noise[j] + rounding
            row[j] = low[j] if value < low[j] else high[j] if value > high[j] else value


@kernel
def tint(images: Array, ids: Array, gains: Array) -> None:
    """Multiply images [ids, height, width, channels] by each env's gain for each channel."""
    _, height, width, channels = images.shape
    for i in range(len(ids)):
        for channel in range(channels):
            gain = int(256 * gains[ids[i], channel] + 0.5)
            for y in range(height):
                for x in range(width):
                    images[i, y, x, channel] = min(
                        (images[i, y, x, channel] * gain + 128) >> 8, 255
                    )


@kernel
def paint(images: Array, ids: Array, patches: Array) -> None:
    """Fill a rectangle of each image. A patch is its top, left, height, width and colour."""
    for i in range(len(ids)):
        patch = patches[ids[i]]
        for y in range(patch[0], patch[0] + patch[2]):
            for x in range(patch[1], patch[1] + patch[3]):
                for channel in range(images.shape[3]):
                    images[i, y, x, channel] = patch[4 + channel]
