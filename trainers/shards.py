"""A batch in shards, each on a thread of its own. For small networks on the CPU, that scales
better than torch's threads within each operation. Call it under `torch_threads(1)`."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from simgym.devices import in_shards
from simgym.policies.losses import Losses
from simgym.utils.arrays import Array


def set_gradients(
    module: nn.Module,
    losses_of: Callable[[Array], tuple[Tensor, Losses]],
    rows: Array,
    threads: int,
) -> Losses:
    """Give `module` the gradient of the mean loss of `rows`, and return the means to log.

    `losses_of` gives the mean loss of some rows, and their means to log. It must draw no random
    numbers, since the shards run in any order.
    """
    parameters = [weights for weights in module.parameters() if weights.requires_grad]

    def work(some: Array) -> tuple[Sequence[Tensor], Losses]:
        (loss, logs), share = losses_of(rows[some]), len(some) / len(rows)
        gradients = torch.autograd.grad(share * loss, parameters, materialize_grads=True)
        return gradients, {tag: share * value.detach() for tag, value in logs.items()}

    gradients, logs = zip(*in_shards(work, len(rows), threads), strict=True)
    for weights, first, *others in zip(parameters, *gradients, strict=True):
        weights.grad = sum(others, first)
    return {tag: torch.stack([one[tag] for one in logs]).sum() for tag in logs[0]}
