"""The parts of PPO that do not depend on the network: its loss, and its learning rate."""

import math

import torch
from torch import Tensor

_LEARNING_RATE_RANGE = (1e-5, 1e-2)


def clipped_surrogate(
    means: Tensor,
    log_std: Tensor,
    old_means: Tensor,
    old_log_std: Tensor,
    noise: Tensor,
    advantages: Tensor,
    clip: float,
) -> tuple[Tensor, Tensor]:
    """Return the loss of a Gaussian policy, and its KL divergence from the one that acted.

    `noise` [rows, action] holds the standard normal draws that turned the old means into actions.
    """
    shrink = old_log_std - log_std
    shift = (old_means - means) * torch.exp(-log_std)
    scores = shift + noise * shrink.exp()  # the same actions, in the new deviations
    log_ratio = 0.5 * (noise.square() - scores.square()).sum(1) + shrink.sum()
    ratio = log_ratio.clamp(max=10).exp()
    objective = torch.min(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)
    with torch.no_grad():
        kl = 0.5 * (shift.square().mean(0) + (2 * shrink).exp() - 1 - 2 * shrink).sum()
    return -objective.mean(), kl


def adapted_rate(rate: float, kl: float, target: float) -> float:
    """Return the next learning rate, after one that moved the policy by `kl` nats."""
    factor = min(max(math.sqrt(target / max(kl, 1e-12)), 1 / 1.5), 1.1)
    return min(max(rate * factor, _LEARNING_RATE_RANGE[0]), _LEARNING_RATE_RANGE[1])
