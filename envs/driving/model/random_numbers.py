"""Each scene's own stream of random numbers, by SplitMix64."""

from simgym.jit import kernel
from simgym.jit.splitmix import mix, to_fraction

from .scene import Record


@kernel
def uniform(status: Record, low: float, high: float) -> float:
    """Draw a number from `low` to `high`."""
    status.random += 1
    return low + (high - low) * to_fraction(mix(status.random))


@kernel
def bernoulli(status: Record, probability: float) -> bool:
    """Draw True with the given probability."""
    return uniform(status, 0.0, 1.0) < probability
