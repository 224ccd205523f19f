"""The router, which picks experts by what the reference is about to do."""

from itertools import pairwise
from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from simgym.config import Config, OneOrMore

KERNEL = 3
_KINEMATIC_KERNELS = ((1 / 3, 1 / 3, 1 / 3), (-0.5, 0.0, 0.5), (0.5, -1.0, 0.5))
"""The pose, and its velocity and acceleration by central differences."""


class RouterSettings(Config):
    """The settings of the router of the policy `moe`."""

    channels: OneOrMore[PositiveInt] = Field(default=(16, 32, 64), min_length=1)
    """The channels of the convolutions, of kernel 3, over the reference's frames. Over 16 frames
    the default router has 100,000 weights."""
    hidden: PositiveInt = 128
    """The hidden width of the MLP after the convolutions."""
    filters: Literal["kinematic", "random"] = "kinematic"
    """Whether the first convolution starts as detectors of pose, velocity and acceleration, or at
    random."""
    inputs: OneOrMore[str] = ()
    """The further parts of the observation that the router's MLP reads, such as `proprio`."""
    smoothing: float = Field(default=0.85, ge=0, lt=1)
    """At run time, experts are chosen from a moving average of the probabilities, which keeps this
    share at each step. 0 turns it off, also as an override in `eval`."""
    consistency: NonNegativeFloat = 0.1
    """The weight of the consistency loss under the trainers `ppo` and `world_model`."""
    balance: NonNegativeFloat = 0.01
    """The same for the balance loss."""
    indecision: NonNegativeFloat = 0.0
    """The same for the indecision loss."""

    @property
    def least_frames(self) -> int:
        """The fewest frames of the reference that the convolutions can read."""
        return len(self.channels) * (KERNEL - 1) + 1


class Router(nn.Module):
    """Scores the experts by convolutions over the reference's frames, and an MLP."""

    def __init__(
        self, settings: RouterSettings, frames: int, features: int, others: int, experts: int
    ) -> None:
        super().__init__()
        sizes = pairwise([features, *settings.channels])
        convolutions = [nn.Conv1d(before, after, KERNEL) for before, after in sizes]
        left = frames - settings.least_frames + 1
        self.convolutions = nn.ModuleList(convolutions)
        self.hidden = nn.Linear(left * settings.channels[-1] + others, settings.hidden)
        self.output = nn.Linear(settings.hidden, experts)
        for weight in (*(layer.weight for layer in convolutions), self.hidden.weight):
            nn.init.kaiming_normal_(weight)
        if settings.filters == "kinematic":
            _detect_motion(convolutions[0].weight)

    def forward(self, frames: Tensor, others: Tensor | None = None) -> Tensor:
        """Map `frames` [rows, time, features] and `others` [rows, n] to logits [rows, experts]."""
        # As an image one pixel high, with its channels last, a convolution is twice as fast.
        image = frames[:, None].permute(0, 3, 1, 2)
        for layer in self.convolutions:
            assert isinstance(layer, nn.Conv1d)
            image = nn.functional.conv2d(image, layer.weight[:, :, None], layer.bias)
            image = nn.functional.silu(image)
        features = image.permute(0, 2, 3, 1).flatten(1)
        if others is not None:
            features = torch.cat([features, others], 1)
        logits: Tensor = self.output(nn.functional.silu(self.hidden(features)))
        return logits


@torch.no_grad()
def _detect_motion(weight: Tensor) -> None:
    """Make each filter [features, KERNEL] a kinematic kernel on a random blend of features."""
    channels, features, _ = weight.shape
    kernels = torch.tensor(_KINEMATIC_KERNELS)[torch.arange(channels) % len(_KINEMATIC_KERNELS)]
    weight.copy_(torch.randn(channels, features, 1) * features**-0.5 * kernels[:, None])
