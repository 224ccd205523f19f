"""The planner of a policy with no Think: one pass of a small network, for every chunk."""

import torch
from torch import Tensor, nn

from simgym.policies.layers import mlp

from .act import VIEW
from .pixels import STRIDE, as_cells, cell_centres, convolutions, planes
from .plan import POINTS, SUMMARY, VELOCITIES, WAYPOINTS, Sizes
from .tokens import Words

_CHANNELS, _KEYPOINTS = 32, 8


class Reflex(nn.Module):
    """A CNN that the instruction modulates, a spatial softmax, and an MLP."""

    def __init__(self, sizes: Sizes, side: int, width: int) -> None:
        super().__init__()
        self.words = Words(sizes.words, width)
        self.stem = convolutions((_CHANNELS, STRIDE, STRIDE, 1), (_CHANNELS, 3, 1, 1))
        self.modulate = mlp([2 * width + sizes.proprio, width, 2 * _CHANNELS], 0.3)
        self.mix, self.heat = nn.Linear(_CHANNELS + 2, _CHANNELS), nn.Linear(_CHANNELS, _KEYPOINTS)
        seen = _KEYPOINTS * (2 + _CHANNELS) + 2 * width + sizes.proprio + VIEW
        self.head = mlp([seen, 2 * width, 2 * width, sizes.plan], 0.3)
        self.centres = nn.Buffer(cell_centres(side // STRIDE), persistent=False)

    def forward(
        self, image: Tensor, view: Tensor, body: Tensor, instruction: Tensor, centre: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the plan, and the log-probabilities [batch, cells] of where its target is."""
        said = (instruction > 0)[..., None]
        words = self.words(instruction) * said
        told = torch.cat([words.sum(1) / 8, words.relu().amax(1), body], 1)
        gain, shift = self.modulate(told)[:, None].chunk(2, 2)
        cells = as_cells(self.stem(planes(image)))
        centres = self.centres.expand(cells.shape[0], -1, -1)
        mixed = (self.mix(torch.cat([cells, centres], 2)) * (1 + gain) + shift).relu()
        heat = self.heat(mixed).transpose(1, 2).log_softmax(2)
        found = heat.exp() @ torch.cat([3 * centres, cells], 2)
        out = self.head(torch.cat([found.flatten(1), told, view], 1))
        waypoints = centre.repeat(POINTS) + 0.2 * out[:, WAYPOINTS]
        parts = [
            waypoints,
            found[:, 0, :2] / 3,
            0.1 * out[:, VELOCITIES],
            out[:, SUMMARY].sigmoid(),
        ]
        return torch.cat(parts, 1), heat[:, 0]
