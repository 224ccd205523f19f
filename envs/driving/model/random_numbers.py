"""Each scene's own stream of random numbers, by SplitMix64."""

from simgym.jit import kernel
from simgym.jit.splitmix import mix, to_fraction

from .scene import Record


@kernel
def uniform(status: Record, low: float, high: float) -> float:
    status.random += 1
    return low + (high - low) * to_fraction(mix(status.random))


@kernel
def chance(status: Record, probability: float) -> bool:
    return uniform(status, 0.0, 1.0) < probability
