"""What shapes a router: Gumbel-softmax choices, consistency and load balance."""

import math

import torch
from torch import Tensor

from simgym.policies.experts import Choice


def gumbel_choice(logits: Tensor, active: int, temperature: float) -> Choice:
    """Experts drawn without replacement by their probabilities, with differentiable gates."""
    noise = -torch.empty(logits.shape).exponential_().clamp_(min=1e-20).log_().to(logits.device)
    scores, experts = (logits + noise).topk(active)
    return Choice(experts, (scores / temperature).softmax(-1))


def jensen_shannon(log_p: Tensor, log_q: Tensor) -> Tensor:
    """In nats, from 0 to log 2, between distributions whose logs lie along the last axis."""
    log_mean = torch.logaddexp(log_p, log_q) - math.log(2)
    return 0.5 * (log_p.exp() * (log_p - log_mean) + log_q.exp() * (log_q - log_mean)).sum(-1)


def indecision(log_p: Tensor, active: int) -> Tensor:
    """The divergence from an even split between the `active` likeliest experts.

    Without it a router can meet consistency with flat probabilities, whose order still flickers.
    """
    return -log_p.topk(active).values.mean(-1) - math.log(active)


def shares_of(experts: Tensor, count: int) -> Tensor:
    """Each of `count` experts' share of the choices `experts`."""
    return experts.flatten().bincount(minlength=count) / experts.numel()


def load_balance(probabilities: Tensor, shares: Tensor) -> Tensor:
    """For `probabilities` [rows, experts] and each expert's share of use. Even use gives 1."""
    return len(shares) * (shares * probabilities.mean(0)).sum()


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)
