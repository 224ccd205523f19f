"""What lies beyond an imagined rollout: the value of a state, and its slope."""

import torch
from torch import Tensor, nn

from simgym import ranks
from simgym.policies.layers import mlp

_VALUE_WEIGHT = 5.0
_SIZE_RATE = 0.02


class Critic(nn.Module):
    """Estimates the discounted mean of the rewards to come, and its gradient by the state.

    The policy learns only from that gradient. A network that is fitted to values gets it right very
    late, so this one is fitted to the gradients that backpropagation finds, too.
    """

    def __init__(self, inputs: int, hidden: tuple[int, ...], moving: int) -> None:
        """It gives the slope along the first `moving` columns of a state."""
        super().__init__()
        self.network = mlp([inputs, *hidden, 1 + moving], output_gain=0.01)
        self.sizes: Tensor = nn.Buffer(torch.zeros(moving))
        """The usual size of each slope."""

    def forward(self, cues: Tensor, states: Tensor) -> Tensor:
        """Return values [...] whose gradient by `states` [..., size] is the estimated slope."""
        with torch.no_grad():
            outputs: Tensor = self.network(cues)
        moving = states[..., : len(self.sizes)]
        return outputs[..., 0].sigmoid() + (
            outputs[..., 1:] * self.sizes * (moving - moving.detach())
        ).sum(-1)

    def update_sizes(self, slopes: Tensor) -> None:
        """Take in `slopes` [..., moving], and in a job of several ranks those of all."""
        sizes = ranks.add_up(slopes.abs().flatten(0, -2).mean(0)) / ranks.count + 1e-9
        self.sizes.lerp_(sizes, _SIZE_RATE if self.sizes.any() else 1.0)

    def loss(self, cues: Tensor, returns: Tensor, slopes: Tensor) -> Tensor:
        """Return how far it is from `returns` [...] and their `slopes` [..., moving]."""
        outputs = self.network(cues)
        value_loss = nn.functional.mse_loss(outputs[..., 0].sigmoid(), returns)
        return _VALUE_WEIGHT * value_loss + nn.functional.smooth_l1_loss(
            outputs[..., 1:], slopes / self.sizes
        )
