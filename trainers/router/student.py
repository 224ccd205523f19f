"""The mixture-of-experts policy while it trains: its memory in the envs, and its segments."""

from typing import Any

import torch
from torch import Tensor

from simgym.errors import require_finite
from simgym.policies.attention import Cache
from simgym.policies.experts import Choice
from simgym.policies.layers import flatten
from simgym.policies.moe import MoePolicy
from simgym.policies.stateful import Tensors
from simgym.utils.arrays import Array, Observation


class Student:
    """Acts as it will at run time, and replays short segments with gradients.

    A segment attends to the cache as it was when the segment began. So the whole window is in
    view, but no step outside the segment is computed again.
    """

    def __init__(self, policy: MoePolicy, num_envs: int) -> None:
        self.policy = policy
        self.state = policy.empty_state(num_envs)

    def flatten(self, observation: Observation, keys: list[str] | None = None) -> Tensor:
        flat = flatten(observation, keys or self.policy.keys)
        require_finite(flat, "observation")
        return torch.from_numpy(flat).to(self.policy.device)

    def memory(self) -> Tensor:
        """[envs, layers, 2, ...]: the caches, oldest first, for a segment that begins now."""
        steps = self.state["steps"][:, 0]
        caches = [cache.oldest_first(steps) for cache in self.policy.caches(self.state)]
        return torch.stack([torch.stack(cache, 1) for cache in caches], 1)

    def act(self, flat: Tensor, first: Array) -> tuple[Tensor, Tensors]:
        """Unclipped actions, and the "steps", "experts" and "gates" that a replay needs."""
        policy = self.policy
        if first.any():
            rows = torch.from_numpy(first.nonzero()[0])
            for tensor in self.state.values():
                tensor[rows] = 0
        record = {"steps": self.state["steps"][:, 0].clone()}
        actions, choice = policy.advance(policy.standardise(*policy.split(flat)), self.state)
        return actions, record | (choice._asdict() if choice else {})

    def replay(
        self, features: Tensor, choice: Choice | None, segments: Tensors
    ) -> tuple[Tensor, Tensor]:
        """`MoePolicy.forward` for segments that hold "steps" and "memory"."""
        past = [Cache(*layer.unbind(1)) for layer in segments["memory"].unbind(1)]
        outputs: tuple[Tensor, Tensor] = self.policy(features, choice, segments["steps"], past)
        return outputs

    def update_statistics(self, flat: Tensor) -> None:
        frames, senses = self.policy.split(flat)
        self.policy.frame_normaliser.update(frames.flatten(0, 1))
        self.policy.sense_normaliser.update(senses)

    def get_state(self) -> dict[str, Any]:
        return dict(self.state)

    def set_state(self, state: dict[str, Any]) -> None:
        for name, tensor in self.state.items():
            tensor.copy_(state[name])
