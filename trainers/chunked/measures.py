"""The pieces that the losses are made of."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

Batch = Mapping[str, Tensor]
Losses = dict[str, Tensor]


def mean_where(values: Tensor, mask: Tensor) -> Tensor:
    """The mean, over the entries that `mask` sets, of the sum over any further axes."""
    return (values.reshape(*mask.shape, -1).sum(-1) * mask).sum() / mask.sum().clamp(min=1)


def distance(errors: Tensor, tolerance: float) -> Tensor:
    """The absolute error, rounded off within `tolerance`. Of two choices it picks the likelier,
    where a squared error would pick what lies between them."""
    return functional.smooth_l1_loss(
        errors, torch.zeros_like(errors), reduction="none", beta=tolerance
    )


def surprise(logits: Tensor, truth: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, truth.float(), reduction="none")
