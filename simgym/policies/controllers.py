"""What the controllers of staged models share. Nothing here imports torch."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from simgym.errors import UserError, require_finite
from simgym.utils.arrays import Array

RunStage = Callable[..., Sequence[Array]]
"""Takes a stage's name and its inputs, and returns its outputs."""


def checked_part(values: ArrayLike, name: str, kind: type) -> Array:
    """Return a part of an observation as a writable, contiguous array of the type `kind`."""
    part = np.asarray(values)
    if part.dtype.kind == "f":
        require_finite(part, "observation")
        if kind is np.uint8 and 0 < part.max() <= 1:
            raise UserError(f"The observation's {name!r} must run from 0 to 255, not to 1.")
    return np.require(part, kind, ["C", "W"])
