"""The last real steps of every env, and drawing runs of them."""

from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor

from simgym.policies.stateful import Tensors

_ALL = slice(None)


class Runs(NamedTuple):
    """Consecutive steps, each within one episode."""

    states: Tensor
    """[steps + 1, runs, state]"""
    actions: Tensor
    """[steps, runs, action]"""
    memory: Tensors
    """The actor's state before each run, with a row for each. Only recent runs have it."""


class Replay:
    """Rings [slots, envs, ...], of which each slot holds a state and what was done in it."""

    def __init__(self, state: Tensor, actions: int, memory: Tensors, slots: int, recent: int):
        """`state` [envs, size] is the first. The actor's `memory` is kept for `recent` slots."""
        self.states = state.new_zeros(slots, *state.shape)
        self.actions = state.new_zeros(slots, len(state), actions)
        self.ages = torch.zeros(slots, len(state), dtype=torch.int64)
        """The steps of its episode that came before each state."""
        self.memory = {name: part.new_zeros(recent, *part.shape) for name, part in memory.items()}
        self.states[0], self.steps, self._recent = state, 0, recent

    @property
    def present(self) -> Tensor:
        """The envs' states now."""
        return self.states[self.steps % len(self.states)]

    def add(self, memory: Tensors, action: Tensor, state: Tensor, first: Tensor) -> None:
        """Record that an actor with `memory` took `action` in the present state, and came to
        `state`. In the envs of the mask `first`, that begins a new episode."""
        now, then = self.steps % len(self.states), (self.steps + 1) % len(self.states)
        for name, ring in self.memory.items():
            ring[self.steps % self._recent] = memory[name]
        self.actions[now], self.states[then] = action, state
        self.ages[then] = (self.ages[now] + 1) * ~first
        self.steps += 1

    def draw(
        self, count: int, length: int, random: Generator, recent: bool = False, envs: slice = _ALL
    ) -> Runs:
        """Draw `count` runs of `length` steps from `envs`, or shorter ones if no episode is that
        long yet."""
        slots, ids = len(self.ages), torch.arange(self.ages.shape[1])[envs]
        oldest = max(0, self.steps + 1 - (self._recent if recent else slots))
        ages = self.ages[torch.arange(oldest, self.steps + 1) % slots, envs]
        lengths = ages.minimum(torch.arange(len(ages))[:, None]).flatten()
        length = min(length, int(lengths.max()))
        ends = (lengths >= length).nonzero()[:, 0]
        ends = ends[torch.randint(len(ends), (count,), generator=random)]
        times = oldest + ends // len(ids) + torch.arange(-length, 1)[:, None]
        env = ids[ends % len(ids)]
        memory = {k: v[times[0] % self._recent, env] for k, v in self.memory.items() if recent}
        return Runs(self.states[times % slots, env], self.actions[times[:-1] % slots, env], memory)

    def state_dict(self) -> dict[str, Any]:
        """Return the slots that are in use."""
        rings = {name: ring[: self.steps + 1] for name, ring in self._rings().items()}
        return {"steps": self.steps, "rings": rings}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` gave."""
        self.steps = state["steps"]
        for name, ring in self._rings().items():
            ring[: self.steps + 1] = state["rings"][name]

    def _rings(self) -> Tensors:
        memory = {f"memory/{name}": ring for name, ring in self.memory.items()}
        return {"states": self.states, "actions": self.actions, "ages": self.ages} | memory
