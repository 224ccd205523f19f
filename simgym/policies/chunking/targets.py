"""The units in which a network learns its actions."""

import gymnasium as gym
import torch
from torch import Tensor, nn

from simgym import ranks
from simgym.policies.layers import ActionRange

_NEAR = 0.5
"""An action follows a value if their difference is under this share of the action's deviation."""
_SPREADS = 2.0
"""An offset is learned in units of this many times its root mean square."""


class Targets(nn.Module):
    """An action is `range.centre + scale * (anchor + output)`.

    If it follows one of the observation's values, as a joint's target follows its angle, the anchor
    is that value. The network then learns only the offset, which is small and is alike all over the
    range. Any other action has no anchor, and its range is [-1, 1].
    """

    def __init__(self, space: gym.spaces.Box) -> None:
        super().__init__()
        self.range = ActionRange(space)
        self.followed: Tensor = nn.Buffer(torch.zeros(space.shape, dtype=torch.int64))
        """The column of the values that each action follows."""
        self.spread: Tensor = nn.Buffer(torch.zeros(space.shape))
        """Each offset's unit, or 0 for an action with no anchor."""

    @property
    def scale(self) -> Tensor:
        """What an output of 1 adds to each action."""
        return torch.where(self.spread > 0, self.spread, self.range.half_range.clamp(min=1e-12))

    def fit(self, values: Tensor, chunks: Tensor) -> None:
        """Find the anchors, from `values` [rows, size] and their `chunks` [rows, steps, action]."""

        def mean(rows: Tensor) -> Tensor:
            return ranks.add_up(rows.mean(0)) / ranks.count

        first = chunks[:, 0]
        gaps = torch.stack([mean((values - one[:, None]).square()) for one in first.T])
        nearest, self.followed[:] = gaps.min(1)
        follows = nearest < _NEAR**2 * mean((first - mean(first)).square())
        offsets = chunks - values[:, None, self.followed]
        spread = _SPREADS * mean(offsets.square().mean(1)).sqrt()
        self.spread[:] = spread * (follows & (self.range.half_range > 0))

    def anchors(self, values: Tensor) -> Tensor:
        """Return the anchors [batch, 1, action] of `values` [batch, size]."""
        found = (values.index_select(1, self.followed) - self.range.centre) / self.scale
        return torch.where(self.spread > 0, found, 0)[:, None]

    def bounded(self, outputs: Tensor, anchors: Tensor) -> Tensor:
        """Clip `outputs` [batch, steps, action] so that their actions are within the range."""
        limit = self.range.half_range / self.scale
        return (outputs + anchors).clamp(-limit, limit) - anchors

    def actions(self, outputs: Tensor, anchors: Tensor) -> Tensor:
        """Return the actions that `outputs` stand for, within the range."""
        unit = (outputs + anchors) * (self.scale / self.range.half_range.clamp(min=1e-12))
        actions: Tensor = self.range.centre + self.range.half_range * unit.clamp(-1, 1)
        return actions

    def outputs(self, actions: Tensor, anchors: Tensor) -> Tensor:
        """Return the outputs that stand for `actions`."""
        return self.range.to_unit(actions) * (self.range.half_range / self.scale) - anchors
