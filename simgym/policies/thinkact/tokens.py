"""From the scene image and the instruction to the tokens that Think reads."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from simgym.policies.layers import mlp

from .pixels import CROP_VALUES, STRIDE, as_cells, cell_centres, convolutions, crops, planes
from .settings import Summarizer

_WORD_WIDTH, _WAVES = 48, 4
_RIVALS, _LANDMARKS = 48, 16
"""How many of the most attended patches are searched for doubles, and for neighbours."""
_SAME_SPOT = 0.052
_SIDES = ((1.0, 0.0), (-1.0, 0.0), (0.0, 1.0), (0.0, -1.0))


class PatchTokens(NamedTuple):
    """The scene image as Think reads it."""

    tokens: Tensor
    """[batch, tokens, width]: the patches, with the most attended first, and then any summaries."""
    prior: Tensor
    """[batch, tokens]: the bias that each gets wherever it is attended to."""
    points: Tensor
    """[batch, patches, 2]: the middle of what each patch shows."""
    traits: Tensor
    """[batch, patches, traits]: the logits of what it is, from its own pixels."""
    maps: Tensor
    """[batch, cells, 3]: for every patch, the logit that it shows an entity, and that point."""


class Patches(nn.Module):
    """A token for every fourth pixel each way, which sees the twelve around it.

    A few convolutions say how much attention each patch deserves, and that prior is added to
    every attention score. So to leave out the least attended patches changes little. If it
    `relates`, each token is also told of its neighbours.
    """

    def __init__(self, side: int, width: int, channels: int, traits: int, relates: bool) -> None:
        super().__init__()
        self.cells = side // STRIDE
        self.spot = convolutions(
            (channels, STRIDE, STRIDE, 1), (channels, 3, 1, 1), (channels, 3, 1, 2)
        )
        self.score = nn.Linear(channels, 3)
        self.score.bias.data[0] = -4.0
        self.look = mlp([CROP_VALUES + channels, width + 64, width + 32, width], 1.0)
        self.place = nn.Linear(2 + 4 * _WAVES, width)
        self.tell = nn.Linear(width, traits)
        self.hear = nn.Linear(traits * len(_SIDES), width) if relates else None
        self.centres = nn.Buffer(cell_centres(self.cells), persistent=False)
        self.sides = nn.Buffer(torch.tensor(_SIDES).T, persistent=False)

    def forward(self, image: Tensor, summarizer: Summarizer) -> PatchTokens:
        features = as_cells(self.spot(planes(image)))
        scores = self.score(features)
        points = self.centres + scores[..., 1:] * (2 / self.cells)
        maps, points = torch.cat([scores[..., :1], points], 2), points.detach()
        # This is `logsigmoid`, whose export to ONNX underflows to minus infinity.
        prior = _without_doubles(-nn.functional.softplus(-scores[..., 0].detach()), points)

        count = self.cells**2
        kept = min(summarizer.top_k_patch_keep, count) if summarizer.enabled else count
        own_prior, index = prior.topk(kept)
        cells = torch.cat([points, features], 2)
        own = pick(cells, index)
        pixels = crops(image, own[..., :2])
        if kept < count:
            weights = prior.exp().scatter(1, index, 0.0)[..., None]
            totals = self._regions(summarizer) @ torch.cat([weights, weights * cells], 2)
            mass = totals[..., :1] + 1e-12
            own = torch.cat([own, totals[..., 1:] / mass], 1)
            own_prior = torch.cat([own_prior, mass[..., 0].detach().log()], 1)
            pixels = nn.functional.pad(pixels, (0, 0, 0, totals.shape[1]))
        points = own[..., :2].detach()
        tokens = self.look(torch.cat([pixels, own[..., 2:]], 2))
        traits = self.tell(tokens[:, :kept])
        if self.hear:
            landmarks = traits[:, :_LANDMARKS].sigmoid()
            heard = self.hear(self._neighbours(landmarks, points[:, :kept], own_prior[:, :kept]))
            tokens = tokens + nn.functional.pad(heard, (0, 0, 0, tokens.shape[1] - kept))
        tokens = tokens + self.place(_waves(points))
        return PatchTokens(tokens, own_prior, points[:, :kept], traits, maps)

    def _regions(self, summarizer: Summarizer) -> Tensor:
        """Which cells [summaries, cells] each summary token covers."""
        side = min(math.isqrt(summarizer.max_summary_tokens), self.cells)
        x, y = ((self.centres + 1) * (side / 2)).floor().unbind(1)
        return (y * side + x == torch.arange(side**2, device=x.device)[:, None]).float()

    def _neighbours(self, landmarks: Tensor, points: Tensor, prior: Tensor) -> Tensor:
        """Each landmark tells the nearest entity on each of its four sides what it looks like."""
        count = landmarks.shape[1]
        gaps = points[:, None] - points[:, :count, None]
        distance = (gaps * gaps).sum(3, keepdim=True).sqrt()
        cosine = gaps @ self.sides / (distance + 0.01)
        scores = 5 * prior[:, None, :, None] - 25 * distance - 100 * (0.75 - cosine).relu()
        weights = scores.softmax(2) * (cosine > 0.5) * prior[:, :count, None, None].exp()
        heard = weights.flatten(2).transpose(1, 2) @ (3 * landmarks)
        told: Tensor = heard.unflatten(1, (-1, len(_SIDES))).flatten(2)
        return told


def pick(rows: Tensor, index: Tensor) -> Tensor:
    """Gather the entries `index` [batch, chosen] of `rows` [batch, entries, size]."""
    return rows.gather(1, index[..., None].expand(-1, -1, rows.shape[2]))


def _without_doubles(prior: Tensor, points: Tensor) -> Tensor:
    """Lower the prior of a patch that points at the same spot as a more attended one."""
    best, index = prior.topk(min(_RIVALS, prior.shape[1]))
    spots, order = pick(points, index), torch.arange(index.shape[1], device=prior.device)
    x, y = (spots[:, :, None, axis] - spots[:, None, :, axis] for axis in range(2))
    doubles = ((x * x + y * y < _SAME_SPOT**2) & (order < order[:, None])).float().amax(2)
    return prior.scatter(1, index, best - 10 * doubles)


def _waves(points: Tensor) -> Tensor:
    angles = (points[..., None] * 2.0 ** torch.arange(1, _WAVES + 1, device=points.device)).flatten(
        2
    )
    return torch.cat([2 * points, 0.5 * angles.sin(), 0.5 * angles.cos()], 2)


class Words(nn.Module):
    """Each word among its neighbours. How much padding follows makes no difference."""

    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(vocabulary, _WORD_WIDTH)
        self.near = nn.Conv1d(_WORD_WIDTH, _WORD_WIDTH, 5, padding=2)
        self.opening = nn.Linear(_WORD_WIDTH, _WORD_WIDTH)
        self.far = nn.Conv1d(_WORD_WIDTH, _WORD_WIDTH, 9, padding=4)
        self.widen = nn.Linear(2 * _WORD_WIDTH, width)

    def forward(self, instruction: Tensor) -> Tensor:
        said = (instruction > 0)[:, None]
        own = self.embed(instruction).transpose(1, 2) * said
        words = (own + self.near(own).relu()) * said
        # How a sentence opens tells whether its bins come before their objects or after.
        around = (self.far(words) + self.opening(words[:, :, 0])[..., None]).relu()
        widened: Tensor = self.widen(torch.cat([words, around], 1).transpose(1, 2))
        return widened
