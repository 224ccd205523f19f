"""A stream of random numbers for each env, so that an episode's draws follow from its own seed.

They are SplitMix64's: a draw is a hash of its place in the stream. Each episode begins at one of
2^63 places, so no two share their noise.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from simgym.jit import kernel
from simgym.jit.splitmix import mix, to_fraction
from simgym.utils.arrays import Array

_BINS = 2**16
_MASK, _SHIFT = np.uint64(_BINS - 1), np.uint64(16)


class Streams:
    """Each method draws [ids, *shape]. `places` [envs] is the whole state."""

    def __init__(self, places: Array) -> None:
        self.places = places

    def begin(self, ids: Array, random: np.random.Generator) -> None:
        self.places[ids] = random.integers(2**63, size=len(ids))

    def take(self, ids: Array, count: int) -> Array:
        """Return the places [ids] at which the next `count` draws begin, and move past them."""
        places: Array = self.places[ids]
        self.places[ids] = places + count
        return places

    def random(self, ids: Array, *shape: int) -> Array:
        out = np.empty((len(ids), math.prod(shape)))
        _fill_uniform(self.places, ids, out)
        return out.reshape(len(ids), *shape)

    def uniform(self, ids: Array, low: ArrayLike, high: ArrayLike, *shape: int) -> Array:
        return np.asarray(low + np.subtract(high, low) * self.random(ids, *shape))

    def integers(self, ids: Array, count: ArrayLike, *shape: int) -> Array:
        return np.multiply(count, self.random(ids, *shape)).astype(np.int64)

    def normal(self, ids: Array, size: int) -> Array:
        return normal_at(self.take(ids, size), size)


def normal_at(places: Array, size: int) -> Array:
    """Return the Gaussian draws [*places, size] that begin at `places`. Equal places give equal
    draws."""
    out = np.empty((places.size, size), np.float32)
    _fill_rows(places.ravel(), gaussian_quantiles(), out)
    return out.reshape(*places.shape, size)


@cache
def gaussian_quantiles() -> Array:
    """Return the inverse of the normal distribution, which is quicker to look up than to work
    out."""
    from scipy.special import ndtri

    return np.asarray(ndtri((np.arange(_BINS + 1) + 0.5) / (_BINS + 1)), np.float32)


@kernel
def _bits(place: int) -> np.uint64:
    bits = mix(place)
    return np.uint64(bits ^ (bits >> np.uint64(31)))


@kernel
def _fill_uniform(places: Array, ids: Array, out: Array) -> None:
    for i in range(len(ids)):
        for j in range(out.shape[1]):
            out[i, j] = to_fraction(_bits(places[ids[i]] + j))
        places[ids[i]] += out.shape[1]


@kernel
def fill_normal(place: int, quantiles: Array, row: Array) -> None:
    """Fill `row` with the Gaussian draws that begin at `place`."""
    for j in range(len(row)):
        bits = _bits(place + j)
        at, between = np.int64(bits & _MASK), np.int64((bits >> _SHIFT) & _MASK) / _BINS
        row[j] = quantiles[at] + between * (quantiles[at + 1] - quantiles[at])


@kernel
def fill_coarse_normal(place: int, quantiles: Array, row: Array) -> None:
    """Fill `row`, whose length four divides, with four draws of 16 bits from each hash. That is
    fine enough for bytes."""
    for j in range(len(row) // 4):
        bits = _bits(place + j)
        for k in range(4):
            row[4 * j + k], bits = quantiles[bits & _MASK], bits >> _SHIFT


@kernel
def _fill_rows(places: Array, quantiles: Array, out: Array) -> None:
    for i in range(len(places)):
        fill_normal(places[i], quantiles, out[i])
