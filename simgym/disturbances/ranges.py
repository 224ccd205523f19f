"""Physical values that are given as ranges, and drawn anew for each episode."""

from collections.abc import Iterator, Mapping

import numpy as np

from simgym.disturbances.base import Disturbance, Parts
from simgym.utils.arrays import Array

Bounds = Mapping[str, tuple[float, float]]


def allow_ranges(member: Disturbance, bounds: Bounds) -> None:
    """Give `member` an array [envs] for each value that is a range."""
    for name in bounds:
        kind = type(getattr(member.values, name))
        member.drawn_values[name] = member.keep(f"drawn_{name}", dtype=kind, report=True)


def draw_values(member: Disturbance, bounds: Bounds, ids: Array) -> None:
    """Draw each ranged value uniformly for the episodes `ids`."""
    for name, (low, high) in bounds.items():
        drawn, random = member.drawn_values[name], member.random
        if drawn.dtype.kind == "i":
            drawn[ids] = random.integers(int(low), int(high) + 1, len(ids))
        else:
            drawn[ids] = random.uniform(low, high, len(ids))


class RowByRow:
    """Gives ranges to a disturbance that reads plain numbers from its `values`, by calling its
    hooks for one env at a time."""

    def __init__(self, member: Disturbance) -> None:
        self._member = member

    def _turns(self, ids: Array) -> Iterator[slice]:
        member, widest = self._member, self._member.values
        for row, env in enumerate(ids):
            own = {name: drawn[env].item() for name, drawn in member.drawn_values.items()}
            member.values = widest.model_copy(update=own)
            yield slice(row, row + 1)
        member.values = widest

    def reset(self, ids: Array) -> None:
        for row in self._turns(ids):
            self._member.reset(ids[row])

    def action(self, actions: Array, ids: Array) -> Array:
        return np.concatenate([self._member.action(actions[r], ids[r]) for r in self._turns(ids)])

    def before_step(self, ids: Array) -> None:
        for row in self._turns(ids):
            self._member.before_step(ids[row])

    def observation(self, parts: Parts, ids: Array, first: Array) -> None:
        for row in self._turns(ids):
            own = {name: part[row] for name, part in parts.items()}
            self._member.observation(own, ids[row], first[row])
            for name, part in own.items():
                parts[name][row] = part
