"""Act: finds the plan's target in the wrist image, checks the plan, and makes a chunk.

It never sees the instruction, so only the plan can tell it what to do.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from simgym.policies.layers import mlp

from .pixels import CROP_VALUES, STRIDE, as_cells, cell_centres, convolutions, crops, planes
from .plan import PIXEL, POINTS, SUMMARY, TARGET, Sizes, waypoints_of
from .settings import CHUNK_STEPS, ThinkActSettings

VIEW = 64
_CHANNELS, _ASK = 48, 96
_GAP_FEATURES = 12


class Location(NamedTuple):
    """What Act finds out about the plan's target. Positions are in metres."""

    features: Tensor
    """All that the chunk is made from."""
    fit: Tensor
    """The logit that the plan's target is still where the plan has it."""
    holding: Tensor
    target: Tensor
    """Where the target is, with the plan's position corrected by the wrist image."""
    wrist_points: Tensor
    """[batch, 2, 2]: where in that image the target is expected, and where it is found."""
    attention: Tensor
    traits: Tensor
    """[batch, 2, traits]: the logits of what each image shows there."""


class Act(nn.Module):
    """The networks that run for every chunk. `side` is the images', in pixels."""

    def __init__(self, sizes: Sizes, side: int, settings: ThinkActSettings) -> None:
        super().__init__()
        width, summary = settings.act_width, sizes.traits + sizes.goals
        self.sizes, self.settings = sizes, settings
        self.wrist = convolutions(
            (32, STRIDE, STRIDE, 1), (_CHANNELS, 3, 2, 1), (_CHANNELS, 3, 1, 1)
        )
        self.coarse = convolutions((16, 2, 2, 1), inputs=_CHANNELS)
        cells = (side // STRIDE + 1) // 2
        self.overview = nn.Sequential(
            nn.Flatten(), nn.Linear(16 * (cells // 2) ** 2, VIEW), nn.LayerNorm(VIEW, bias=False)
        )
        self.centres = nn.Buffer(cell_centres(cells), persistent=False)

        self.ask = mlp([sizes.proprio + summary + 6, _ASK, _CHANNELS + 3], 0.3)
        self.offset = nn.Linear(_CHANNELS, 2)
        seen = _CHANNELS + VIEW + sizes.proprio + summary + 13
        self.measure = mlp([seen, width, width // 2 + 5], 0.3)
        self.recognise = mlp([CROP_VALUES, _ASK, sizes.fixed_traits], 0.3)
        self.recognise_near = nn.Linear(_CHANNELS, sizes.fixed_traits)
        self.check = mlp([width // 2 + 4 * sizes.fixed_traits + _GAP_FEATURES, _ASK, 1], 0.3)

        self.features = width // 2 + sizes.proprio + summary + 3 * (POINTS + _GAP_FEATURES)
        chunk = CHUNK_STEPS * sizes.actions
        flow = settings.head == "flow"
        self.head = mlp([self.features + flow * (chunk + 1), width, width, width, chunk], 0.3)

    def see(self, wrist_image: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features of each cell [batch, cells, channels], and of the whole image."""
        maps = self.wrist(planes(wrist_image))
        return as_cells(maps), self.overview(self.coarse(maps))

    def locate(
        self, image: Tensor, cells: Tensor, view: Tensor, body: Tensor, pose: Tensor, plan: Tensor
    ) -> Location:
        """Find the plan's target. `body` is `proprio`, normalised, and `pose` x, y, z and yaw."""
        gaps, summary, yaw = waypoints_of(plan) - pose[:, None, :3], plan[:, SUMMARY], pose[:, 3]
        planned, axes = gaps[:, TARGET], _axes(yaw)
        ahead = (axes * planned[:, None]).sum(2)
        expected = torch.cat([ahead / 0.1, ahead / (0.1 + ahead[:, 2:].abs())], 1).clamp(-4, 4)
        asked = self.ask(torch.cat([body, summary, expected], 1))
        query, spot, sharpness = asked.split([_CHANNELS, 2, 1], 1)
        misses = (self.centres - spot[:, None]).square().sum(2)
        logits = (cells @ query[..., None])[..., 0] * 0.3 - 4 * sharpness.sigmoid() * misses
        attention = logits.log_softmax(1)
        weights = attention.exp()[:, None]
        found = (weights @ cells)[:, 0]
        point = weights[:, 0] @ self.centres + 0.1 * self.offset(found)

        clues = [found, view, body, summary, expected, 3 * point, spot, 3 * (point - spot).tanh()]
        measured = self.measure(torch.cat([*clues, attention.amax(1, keepdim=True) / 3], 1))
        hidden, offset, trust, holding = measured.split([measured.shape[1] - 5, 3, 1, 1], 1)
        shift = trust.sigmoid() * (0.05 * (axes * offset[..., None]).sum(1) - planned)
        target = planned + shift
        compared = [shift, target, gaps[:, -1], (axes * target[:, None]).sum(2)]
        apart = _gap_features(torch.stack(compared, 1))

        there = self.recognise(crops(image, plan[:, None, PIXEL])[:, 0])
        traits = torch.stack([there, self.recognise_near(found)], 1)
        shown, kind = traits.sigmoid(), summary[:, None, : self.sizes.fixed_traits]
        agreement = torch.cat([shown, shown * kind], 2).flatten(1)
        fit = self.check(torch.cat([hidden, 3 * agreement, apart[:, 0]], 1))

        seen = apart[:, 1:].flatten(1)
        features = torch.cat([hidden, body, summary, gaps.flatten(1) / 0.1, seen], 1)
        points = torch.stack([spot, point], 1)
        return Location(
            features, fit[:, 0], holding[:, 0], target + pose[:, :3], points, attention, traits
        )

    def estimate(self, features: Tensor, noisy: Tensor, time: Tensor) -> Tensor:
        """Estimate the chunk. The flow head reads it as `noisy` at `time` [batch, 1], 0 to 1."""
        if self.settings.head == "flow":
            features = torch.cat([features, noisy.flatten(1), 2 * time - 1], 1)
        chunk: Tensor = self.head(features).unflatten(1, (CHUNK_STEPS, -1))
        return chunk

    def chunk(self, features: Tensor, noise: Tensor) -> Tensor:
        """Take Euler steps from `noise` to the chunk. Regression takes just one."""
        steps = self.settings.flow_steps if self.settings.head == "flow" else 1
        chunk = noise
        for step in range(steps):
            time = torch.full_like(features[:, :1], step / steps)
            chunk = chunk + (self.estimate(features, chunk, time) - chunk) / (steps - step)
        return chunk.clamp(-1, 1)


def _axes(yaw: Tensor) -> Tensor:
    """The tool's axes, as rows [batch, 3, 3]."""
    cosine, sine, zero = yaw.cos(), yaw.sin(), torch.zeros_like(yaw)
    rows = [cosine, sine, zero, -sine, cosine, zero, zero, zero, zero + 1]
    return torch.stack(rows, 1).reshape(-1, 3, 3)


def _gap_features(gaps: Tensor) -> Tensor:
    """Displacements and their level lengths, at the scales of a grasp, a step and the table."""
    values = torch.cat([gaps, (gaps[..., :2].square().sum(2, keepdim=True) + 1e-6).sqrt()], 2)
    return torch.cat([(values / 0.015).tanh(), (values / 0.05).tanh(), values / 0.2], 2) * 2
