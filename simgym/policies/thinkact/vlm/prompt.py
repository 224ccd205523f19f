"""Parts of a prompt with padding, and the backbone's reading of one part after others."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from simgym.policies.decoder import HIDDEN
from simgym.policies.vlm.backbone import VisionLanguageBackbone


class Part(NamedTuple):
    """Tokens that are yet to be read."""

    inputs: Tensor
    """[batch, new, width]"""
    real: Tensor
    """[batch, new]: false for padding."""
    allowed: Tensor
    """[new, earlier + new]: what each may attend to."""

    @classmethod
    def causal(cls, inputs: Tensor, real: Tensor, earlier: int) -> "Part":
        """Each token attends to the `earlier` ones, and to all before it."""
        return cls(inputs, real, cls.mutual(inputs, real, earlier).allowed.tril(earlier))

    @classmethod
    def mutual(cls, inputs: Tensor, real: Tensor, earlier: int) -> "Part":
        """Each token attends to the `earlier` ones, and to all of these."""
        new = inputs.shape[1]
        return cls(inputs, real, real.new_ones(new, earlier + new))

    def then(self, other: "Part") -> "Part":
        """Return both, to be read in one pass."""
        allowed = torch.cat([F.pad(self.allowed, (0, len(other.allowed))), other.allowed])
        inputs, real = (torch.cat(pair, 1) for pair in zip(self[:2], other[:2], strict=True))
        return Part(inputs, real, allowed)


class Read(NamedTuple):
    """Tokens that the backbone has read."""

    cache: Sequence[Tensor]
    real: Tensor

    def some(self, rows: Tensor | slice = slice(None), tokens: slice = slice(None)) -> "Read":
        """Return some `rows`, and some of their `tokens`."""
        return Read([one[:, :, tokens][rows] for one in self.cache], self.real[rows, tokens])

    def then(self, other: "Read") -> "Read":
        """Return both."""
        cache = [torch.cat(pair, 2) for pair in zip(self.cache, other.cache, strict=True)]
        return Read(cache, torch.cat([self.real, other.real], 1))


def read(
    backbone: VisionLanguageBackbone,
    part: Part,
    earlier: Read | None = None,
    positions: Tensor | None = None,
) -> tuple[Tensor, Read]:
    """Return the states of a `part`, and its own cache. By default, its `positions` count all
    tokens but the padding."""
    real = torch.cat([earlier.real, part.real], 1) if earlier else part.real
    if positions is None:
        positions = (real.cumsum(1) - 1)[:, -part.real.shape[1] :]
    bias = ~(part.allowed & real[:, None, None]) * HIDDEN
    cache, packed = earlier.cache if earlier else (), None if part.real.all() else part.real
    states, added = backbone(part.inputs, positions, cache, bias, packed)
    return states, Read(added, part.real)
