"""From the metrics of each gradient step to those of an update."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor


def means(steps: Iterable[Mapping[str, Tensor | float]]) -> dict[str, float]:
    """Return each tag's mean over the steps that have it. A GPU is waited for only at the end."""
    logs: dict[str, list[Tensor]] = defaultdict(list)
    for metrics in steps:
        for tag, value in metrics.items():
            logs[tag].append(torch.as_tensor(value).detach().flatten())
    return {tag: float(torch.cat(values).float().mean()) for tag, values in logs.items()}
