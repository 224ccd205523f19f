"""The losses that shape the router of any mixture of experts.

Each takes the router's probabilities, with the experts along the last axis, and returns a scalar
that a model can weigh and return from its `unroll` or `compute_loss`.
"""

import math

from torch import Tensor

from simgym.policies.losses import masked_mean


def consistency_loss(probabilities: Tensor, first: Tensor | None = None) -> Tensor:
    """Average the Jensen-Shannon divergence between the routing of adjacent steps, in nats.

    `probabilities` is [batch, time, experts]. A step that `first` [batch, time] marks begins an
    episode, and is not compared with the step before it.
    """
    changes = jensen_shannon(probabilities[:, 1:], probabilities[:, :-1])
    return changes.mean() if first is None else masked_mean(changes, ~first[:, 1:])


def balance_loss(probabilities: Tensor, shares: Tensor | None = None) -> Tensor:
    """Measure uneven use of the experts: 1 if all are used alike, and their number if only one is.

    `probabilities` is [..., experts]. `shares` [experts] is each expert's share of recent choices,
    by default of the likeliest experts in `probabilities`.
    """
    shares = choice_shares(probabilities, 1) if shares is None else shares
    return len(shares) * (shares * probabilities.flatten(0, -2).mean(0)).sum()


def indecision_loss(probabilities: Tensor, active: int) -> Tensor:
    """Average the divergence from an even split between the `active` likeliest experts, in nats.

    Without it a router can meet consistency with flat probabilities, whose order still flickers.
    """
    return -_log(probabilities.topk(active).values).mean() - math.log(active)


def jensen_shannon(p: Tensor, q: Tensor) -> Tensor:
    """Return the divergence [...] between distributions [..., experts], from 0 to log 2 nats."""
    log_mean = _log((p + q) / 2)
    return 0.5 * (p * (_log(p) - log_mean) + q * (_log(q) - log_mean)).sum(-1)


def choice_shares(probabilities: Tensor, active: int) -> Tensor:
    """Return each expert's share [experts] of the choices, if each row takes `active` experts."""
    chosen = probabilities.topk(active).indices.flatten()
    return chosen.bincount(minlength=probabilities.shape[-1]) / len(chosen)


def _log(probabilities: Tensor) -> Tensor:
    """Take a log whose value and gradient stay finite where a probability is exactly zero."""
    return probabilities.clamp(min=1e-30).log()
