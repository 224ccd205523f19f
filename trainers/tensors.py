"""Arrays as tensors on the device that learns."""

from collections.abc import Mapping

import numpy as np
import torch

from simgym.utils.arrays import Array


def on_device(arrays: Mapping[str, Array], device: torch.device) -> dict[str, torch.Tensor]:
    """Doubles are narrowed first, since Apple's `mps` has none."""
    return {
        name: torch.from_numpy(v.astype(np.float32) if v.dtype == np.float64 else v).to(device)
        for name, v in arrays.items()
    }
