"""Which experts a policy used when: switches, shares and the CSV file."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simgym.files import atomic
from simgym.utils.arrays import Array
from simgym.utils.text import as_cell

IN_USE_SHARE = 0.01
"""An expert is in use if it takes this share of all choices."""


def count_switches(experts: Array) -> Array:
    """Count, for `experts` [..., time, active], those that were not active the step before.

    The result is [..., time - 1]. Two experts that only change places are no switch.
    """
    stayed = (experts[..., 1:, :, None] == experts[..., :-1, None, :]).any(-1)
    switches: Array = (~stayed).sum(-1)
    return switches


def expert_shares(experts: Array, count: int = 0) -> Array:
    """Return each expert's share of the choices. They sum to 1."""
    shares: Array = np.bincount(experts.ravel(), minlength=count) / experts.size
    return shares


class Routing(NamedTuple):
    """The experts that a policy used in one episode, and their gates."""

    experts: Array
    """[steps, active], the likeliest first."""
    gates: Array
    control_dt: float


class RoutingTape:
    """Records a policy's `details` at every step, if it has a router."""

    def __init__(self, control_dt: float) -> None:
        self.control_dt = control_dt
        self._steps: list[tuple[Array, Array]] = []

    def add(self, details: Mapping[str, Array]) -> None:
        if "experts" in details:
            self._steps.append((details["experts"].astype(np.int32), details["gates"].copy()))

    def episode(self, row: int, length: int) -> Routing | None:
        if not self._steps:
            return None
        experts, gates = (
            np.stack([step[row] for step in part])
            for part in zip(*self._steps[:length], strict=True)
        )
        return Routing(experts, gates, self.control_dt)


def summarise_routing(episodes: list[Routing]) -> dict[str, Any]:
    """Return the switches a second, the number of experts in use, and each one's share."""
    seconds = sum(one.control_dt * (len(one.experts) - 1) for one in episodes)
    switches = sum(int(count_switches(one.experts).sum()) for one in episodes)
    shares = expert_shares(np.concatenate([one.experts for one in episodes]))
    return {
        "switches_per_second": switches / seconds if seconds else 0.0,
        "experts_in_use": int((shares >= IN_USE_SHARE).sum()),
        "expert_shares": {
            str(index): share for index, share in enumerate(shares.tolist()) if share
        },
    }


def write_routing(path: Path, episodes: list[tuple[str, Routing]], overwrite: bool = False) -> None:
    """Write a CSV file with a row for each step, given episodes with their cases' names."""
    ranks = range(1, episodes[0][1].experts.shape[1] + 1)
    header = ["case", "episode", "step", "seconds"]
    header += [f"{name}_{rank}" for name in ("expert", "gate") for rank in ranks]
    with (
        atomic(path, overwrite=overwrite) as temporary,
        temporary.open("w", newline="", encoding="utf-8") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(header)
        for number, (case, (experts, gates, control_dt)) in enumerate(episodes):
            name = as_cell(case)
            rows = zip(experts.tolist(), gates.astype(float).round(4).tolist(), strict=True)
            for step, (chosen, weights) in enumerate(rows):
                writer.writerow(
                    [name, number, step, round(step * control_dt, 6), *chosen, *weights]
                )
