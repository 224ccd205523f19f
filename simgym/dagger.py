"""DAgger: the learner drives, an expert labels what it sees, and the labels are pooled."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from simgym.devices import torch_threads
from simgym.envloop import EnvLoop
from simgym.utils.arrays import Array, Columns

Learner = Callable[[EnvLoop], tuple[Array, Columns]]
"""Gives the actions for the loop's observation, and whatever is to be kept of the step."""
Expert = Callable[[EnvLoop], Columns]
"""Gives the labels for the loop's present state. Its own action is under "action"."""


def env_expert(loop: EnvLoop) -> Columns:
    """Return the labels of a task that has its own expert."""
    labels: Columns = loop.env.unwrapped.labels()  # type: ignore[attr-defined]
    return labels


def collect(
    loop: EnvLoop,
    learner: Learner,
    expert: Expert,
    steps: int,
    expert_share: float | Array,
    noise: float = 0.0,
) -> Columns:
    """Return both parties' records as [envs, steps, ...], and "valid" as their mask.

    The expert drives each env with the probability `expert_share`, and the learner the rest.
    A mask in its place names the envs.
    `noise` is the largest standard deviation of the Gaussian noise on what the expert does. Its
    labels have none.
    """
    envs = loop.env.num_envs
    guided = torch.rand(envs).numpy() < expert_share
    deviations = noise * torch.rand(int(guided.sum()), 1) if noise else None
    segments: Columns = {}
    with torch.no_grad(), torch_threads(1):
        for step in range(steps):
            labels = expert(loop)
            actions, record = learner(loop)
            for name, rows in (labels | record | {"valid": loop.live}).items():
                if not step:
                    segments[name] = np.empty((envs, steps, *rows.shape[1:]), rows.dtype)
                segments[name][:, step] = rows
            actions = np.array(actions)
            actions[guided] = labels["action"][guided]
            if deviations is not None:
                actions[guided] += (deviations * torch.randn(actions[guided].shape)).numpy()
            loop.step(actions)
    return segments


class Dataset:
    """The last `capacity` rows that were added."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._columns: Columns = {}
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def add(self, rows: Mapping[str, Array]) -> None:
        """Add arrays with a row each, in place of the oldest."""
        count = len(next(iter(rows.values())))
        places = (self._added + np.arange(count)) % self.capacity
        for name, values in rows.items():
            if name not in self._columns:
                self._columns[name] = np.zeros((self.capacity, *values.shape[1:]), values.dtype)
            self._columns[name][places] = values
        self._added += count

    def batches(
        self, count: int, size: int, device: torch.device
    ) -> Iterator[dict[str, torch.Tensor]]:
        """Yield `count` random batches. No row comes twice until all have come."""
        size = min(size, len(self))
        passes = [torch.randperm(len(self)) for _ in range(-(-count * size // len(self)))]
        for rows in torch.cat(passes).split(size)[:count]:
            yield {
                name: torch.from_numpy(column).index_select(0, rows).to(device)
                for name, column in self._columns.items()
            }

    def get_state(self) -> dict[str, Any]:
        return {"columns": self._columns, "added": self._added}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self._columns, self._added = dict(state["columns"]), state["added"]
