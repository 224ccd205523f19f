"""The pieces that the models' losses are made of, and their means for the logs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor
from torch.nn import functional

Losses = dict[str, Tensor]


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Average `values` over the entries that `mask` sets, after summing any further axes."""
    return (values.reshape(*mask.shape, -1).sum(-1) * mask).sum() / mask.sum().clamp(min=1)


def smooth_l1(errors: Tensor, tolerance: float) -> Tensor:
    """Return each absolute error, rounded off within `tolerance`.

    Of two possible targets it favours the likelier, where a squared error favours their mean.
    """
    return functional.smooth_l1_loss(
        errors, torch.zeros_like(errors), reduction="none", beta=tolerance
    )


def binary_cross_entropy(logits: Tensor, truth: Tensor) -> Tensor:
    """Return the loss of each logit, in nats. `truth` has the same shape, and may be boolean."""
    return functional.binary_cross_entropy_with_logits(logits, truth.float(), reduction="none")


def means(steps: Iterable[Mapping[str, Tensor | float]]) -> dict[str, float]:
    """Return each tag's mean over the steps that have it. A GPU is waited for only at the end."""
    logs: dict[str, list[Tensor]] = defaultdict(list)
    for metrics in steps:
        for tag, value in metrics.items():
            logs[tag].append(torch.as_tensor(value).detach().flatten())
    return {tag: float(torch.cat(values).float().mean()) for tag, values in logs.items()}
