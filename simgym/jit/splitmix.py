"""The hash of SplitMix64 (Steele and others, 2014), for kernels that draw random numbers."""

import numpy as np

from .compiling import kernel

_STEP, _FIRST, _SECOND = np.array(
    [0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64
)


@kernel
def mix(counter: int) -> np.uint64:
    """Hash a counter to 64 bits, of which the high ones are well mixed."""
    bits = np.uint64(counter) * _STEP
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    return np.uint64((bits ^ (bits >> np.uint64(27))) * _SECOND)


@kernel
def to_fraction(bits: np.uint64) -> float:
    """Turn the 53 high bits into a number in [0, 1)."""
    return float(bits >> np.uint64(11)) * 2.0**-53
