"""Collecting on-policy experience from any vector env, and estimating its advantages."""

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from simgym.devices import torch_threads
from simgym.envloop import EnvLoop
from simgym.errors import UserError, require_finite
from simgym.policies.actor import Actor, Replayed
from simgym.policies.layers import flatten
from simgym.policies.stateful import Tensors
from simgym.utils.arrays import Observation, take
from simgym.utils.envs import AnyVectorEnv
from simgym.utils.spaces import shapes


class Rollout(NamedTuple):
    """The experience between two updates."""

    state: Tensors
    """The actor's state before the first step."""
    observations: Tensor
    """[steps + 1, envs, values], as `Collector.read` gives them."""
    features: Tensor
    """[steps + 1, envs, features]: the actor's features of the observations."""
    columns: Tensors
    """Each is [steps, envs, ...]: "means", "noise", "first", and the actor's details."""
    outcomes: list[Tensor]
    """Each is [steps, envs]: the reward, terminated, ended and valid of `EnvLoop.step`."""
    final_observations: dict[tuple[int, int], Tensor]
    """By (step, env): the last observation of an episode, where the env reset in the same step."""


class Collector:
    """Runs an actor in a vector env, and carries its state from one rollout to the next."""

    def __init__(self, actor: Actor, env: AnyVectorEnv, seed: int) -> None:
        space = env.single_observation_space
        parts = space.values() if isinstance(space, gym.spaces.Dict) else [space]
        if not all(isinstance(part, gym.spaces.Box) for part in parts):
            raise UserError(f"The ppo trainer reads Box spaces and Dicts of them, not {space}.")
        self.actor, self.loop = actor, EnvLoop(env, seed)
        self.keys = actor.input_keys + [key for key in shapes(space) if key not in actor.input_keys]
        """The parts that the actor reads, and then the others."""
        self.state = actor.new_state(env.num_envs)

    def read(self, observation: Observation | None = None) -> Tensor:
        """Flatten observations, by default the present ones, to [envs, values] in `keys` order."""
        flat = flatten(self.loop.observation if observation is None else observation, self.keys)
        require_finite(flat, "observation")
        return torch.from_numpy(flat).to(self.actor.device)

    def features(self, flat: Tensor) -> Tensor:
        """Return the actor's features of what `read` gave."""
        return self.actor.features(self.actor.split_parts(flat))

    def advance(self, obs: Tensors) -> tuple[Tensor, Tensors]:
        """Call `Actor.advance` on the present observation, with new episodes' state reset."""
        if self.state:
            self.actor.clear_state(self.state, torch.from_numpy(self.loop.first))
        return self.actor.advance(obs, self.state)

    @torch.no_grad()
    def collect(self, steps: int, deviation: Tensor) -> Rollout:
        """Act for `steps` steps, with Gaussian noise of `deviation` [action] on the means."""
        actor, loop = self.actor, self.loop
        start = {name: tensor.clone() for name, tensor in self.state.items()}
        noise = torch.randn(steps, loop.env.num_envs, len(deviation)).to(actor.device)
        flats, features, records, outcomes, finals = [self.read()], [], [], [], {}
        with torch_threads(1):
            for step, draw in enumerate(noise):
                obs, first = actor.split_parts(flats[-1]), torch.tensor(loop.first)
                features.append(actor.features(obs))
                means, details = self.advance(Replayed(obs, {"features": features[-1]}))
                records.append(details | {"means": means, "first": first.to(actor.device)})
                result = loop.step(actor.action_range(means + deviation * draw).cpu().numpy())
                outcomes.append((result.reward.astype(np.float32), *map(np.array, result[1:4])))
                flats.append(self.read())
                for row in np.flatnonzero(result.ended).tolist() if loop.same_step else ():
                    finals[step, row] = self.read(take(result.info["final_obs"][row], None))
        return Rollout(
            start,
            torch.stack(flats),
            torch.stack([*features, self.features(flats[-1])]),
            {k: torch.stack([one[k] for one in records]) for k in records[0]} | {"noise": noise},
            [torch.from_numpy(np.stack(v)).to(actor.device) for v in zip(*outcomes, strict=True)],
            finals,
        )

    def get_state(self) -> dict[str, Any]:
        return {"collector": self.loop.get_state(), "actor_state": self.state}

    def set_state(self, state: dict[str, Any]) -> None:
        self.loop.set_state(state["collector"])
        for name, tensor in self.state.items():
            tensor.copy_(state["actor_state"][name])


def advantages(
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    terminated: Tensor,
    ended: Tensor,
    discount: float,
    gae_lambda: float,
) -> Tensor:
    """Estimate generalised advantages [steps, envs]. A time-out keeps its next state's value."""
    estimates = rewards + discount * next_values * ~terminated - values
    carried = discount * gae_lambda * ~ended
    for step in reversed(range(len(rewards) - 1)):
        estimates[step] += carried[step] * estimates[step + 1]
    return estimates
