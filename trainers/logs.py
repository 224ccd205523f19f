"""From the figures of each gradient step to those of an update."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor


def means(steps: Iterable[Mapping[str, Tensor]]) -> dict[str, float]:
    """Each tag's mean over the steps that have it. A GPU is waited for only at the end."""
    logs: dict[str, list[Tensor]] = defaultdict(list)
    for figures in steps:
        for tag, value in figures.items():
            logs[tag].append(value.detach())
    return {tag: float(torch.stack(values).mean()) for tag, values in logs.items()}
