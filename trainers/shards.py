"""A batch in shards, each on a thread of its own. For small networks on the CPU, that scales
better than torch's threads within each operation. Call these under `torch_threads(1)`."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from simgym.utils.arrays import Array
from simgym.utils.threads import share_out

T = TypeVar("T")
Losses = dict[str, Tensor]


def in_shards(work: Callable[[Array], T], count: int, threads: int, least: int = 16) -> list[T]:
    """What `work` gives for each run of the rows up to `count`, in their order. No thread is
    started for fewer than `least`."""
    results: dict[int, T] = {}

    def keep(rows: Array) -> None:
        if threads > 1:
            torch.set_num_threads(1)  # a new thread would begin with a team of its own
        results[int(rows[0])] = work(rows)

    share_out(keep, np.arange(count), threads, least)
    return [results[first] for first in sorted(results)]


def set_gradients(
    module: nn.Module,
    losses_of: Callable[[Array], tuple[Tensor, Losses]],
    rows: Array,
    threads: int,
) -> Losses:
    """`losses_of` gives the mean loss of some rows, and means to log. It must draw no random
    numbers, since the shards run in any order."""
    parameters = list(module.parameters())

    def work(some: Array) -> tuple[Sequence[Tensor], Losses]:
        (loss, logs), share = losses_of(rows[some]), len(some) / len(rows)
        gradients = torch.autograd.grad(share * loss, parameters, materialize_grads=True)
        return gradients, {tag: share * value.detach() for tag, value in logs.items()}

    gradients, logs = zip(*in_shards(work, len(rows), threads), strict=True)
    for weights, first, *others in zip(parameters, *gradients, strict=True):
        weights.grad = sum(others, first)
    return {tag: torch.stack([one[tag] for one in logs]).sum() for tag in logs[0]}
