"""Each scene's own stream of random numbers, by SplitMix64."""

import numpy as np

from simgym.jit import kernel

from .scene import Record

_STEP, _FIRST, _SECOND = np.array(
    [0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64
)


@kernel
def scramble(number: int) -> float:
    """A fraction from 0 to 1 that looks unrelated to those of other numbers."""
    bits = np.uint64(number) * _STEP
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return float(bits >> np.uint64(11)) * 2.0**-53


@kernel
def uniform(status: Record, low: float, high: float) -> float:
    status.random += 1
    return low + (high - low) * scramble(status.random)


@kernel
def chance(status: Record, probability: float) -> bool:
    return uniform(status, 0.0, 1.0) < probability
