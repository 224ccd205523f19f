"""A router's scalars and pictures for TensorBoard."""

import numpy as np

from simgym.evaluation.routing import IN_USE_SHARE, count_switches, expert_shares
from simgym.utils.arrays import Array

_PICTURE_STEPS, _PICTURE_ENVS, _CELL = 512, 4, 3
_PAPER, _RULE = (255, 255, 255), (190, 190, 190)
_INKS = np.array([(20, 60, 140), (235, 140, 40)], np.uint8)
"""For the first choice, and for the others."""


def draw_timeline(experts: Array, count: int) -> Array:
    """Draw `experts` [envs, time, active]: a band an env, with a row an expert."""
    envs, time, active = experts.shape
    bands = np.full((envs, count + 1, time, 3), _PAPER, np.uint8)
    bands[:, -1] = _RULE
    rows, columns = np.ogrid[:envs, :time]
    for rank in reversed(range(active)):
        bands[rows, experts[..., rank], columns] = _INKS[min(rank, 1)]
    return bands.reshape(-1, time, 3).repeat(_CELL, 0).repeat(2, 1)


def draw_shares(shares: Array, height: int = 120) -> Array:
    """Draw a bar an expert, scaled to the busiest, with a rule at an even share."""
    levels = np.linspace(shares.max(), 0, height, endpoint=False)
    picture = np.full((height, len(shares), 8, 3), _PAPER, np.uint8)
    picture[np.abs(levels - 1 / len(shares)).argmin()] = _RULE
    picture[levels[:, None] <= shares, 1:-1] = _INKS[0]
    return picture.reshape(height, -1, 3)


class RoutingWatch:
    """Turns a trainer's rollouts into TensorBoard's scalars and pictures."""

    def __init__(self, count: int, control_dt: float) -> None:
        self.count, self.control_dt = count, control_dt
        self._recent: list[Array] = []
        self._shown = False

    def add(self, experts: Array, first: Array, probabilities: Array) -> dict[str, float]:
        """Take in a rollout's `experts` [envs, time, active], and return its scalars.

        `first` [envs, time] marks episodes' first steps, and `probabilities` is [envs, experts].
        """
        self._recent.append(experts)
        continues = ~first[:, 1:]
        switches = count_switches(experts)[continues].sum() / max(1, continues.sum())
        shares = expert_shares(experts, self.count)
        return {
            "routing/switches_per_second": switches / self.control_dt,
            "routing/experts_in_use": float((shares >= IN_USE_SHARE).sum()),
            "routing/busiest_share": shares.max(),
            "routing/use_entropy": _entropy(shares),
            "routing/entropy": _entropy(probabilities),
        }

    def due_pictures(self) -> dict[str, Array]:
        """Return pictures by tag after the first rollout, and whenever their width has passed."""
        if self._shown and sum(part.shape[1] for part in self._recent) < _PICTURE_STEPS:
            return {}
        experts = np.concatenate(self._recent, 1)
        self._recent, self._shown = [], True
        return {
            "routing/timeline": draw_timeline(experts[:_PICTURE_ENVS], self.count),
            "routing/expert_use": draw_shares(expert_shares(experts, self.count)),
        }


def _entropy(weights: Array) -> float:
    """The mean entropy in nats of the distributions that the last axis is proportional to."""
    shares = weights / weights.sum(-1, keepdims=True)
    return float(-(shares * np.log(np.maximum(shares, 1e-30))).sum(-1).mean())
