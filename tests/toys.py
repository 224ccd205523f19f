"""Small tasks and policies with known answers, written as a user's plug-in would be."""

from typing import Literal

import gymnasium as gym
import numpy as np

import simgym
from simgym.batched import BatchedEnv, EnvSettings, Transition

REACH = "tests.toys:toys/Reach-v0"


class ReachSettings(EnvSettings):
    length: int = 12
    poison: Literal["observation", "reward"] | None = None
    poison_after: int = 0


class Reach(BatchedEnv):
    """A point must be at a goal when time runs out. Leaving the arena is a fall."""

    Settings = ReachSettings
    control_dt = 0.1
    episodes_per_case = 30

    def _build(self):
        self.position, self.goal = np.zeros((2, self.num_envs, 2))
        self.calls = 0
        box = gym.spaces.Box(-np.inf, np.inf, (2,), np.float32)
        return gym.spaces.Dict(offset=box, constant=box, privileged=box), 2

    def _reset(self, ids, options):
        self.position[ids], self.goal[ids] = self.np_random.uniform(-1, 1, (2, len(ids), 2))

    def _step(self, actions, live):
        self.calls += 1
        self.position += 0.3 * actions * live[:, None]
        distance = np.linalg.norm(self.goal - self.position, axis=1)
        over = self.episode_steps >= self.settings.length
        info = {"is_success": over & (distance < 0.15), "metrics": {"distance": distance}}
        fell = np.abs(self.position).max(axis=1) > 2
        return Transition(self._poisoned("reward", np.exp(-2 * distance)), fell, over, info)

    def _observe(self):
        offset = self._poisoned("observation", self.goal - self.position)
        parts = {
            "offset": offset,
            "constant": [1e4, 3.0] + 1e-7 * offset * [0, 1],
            "privileged": self.position,
        }
        return {key: value.astype(np.float32) for key, value in parts.items()}

    def _poisoned(self, what, values):
        if self.settings.poison == what and self.calls > self.settings.poison_after:
            values[-1] = np.nan
        return values

    def _state(self):
        return {"position": self.position, "goal": self.goal}

    def labels(self):
        return {"action": np.clip((self.goal - self.position) / 0.3, -1, 1)}


class Counter:
    """Plans chunks of [time of the decision, place in the chunk]."""

    def __init__(self, observation_space, action_space, horizon=4):
        self.horizon, self.size = horizon, action_space.shape[0]
        self.resets = []

    def reset(self, mask):
        self.resets.append(mask.tolist())

    def decide(self, obs, time):
        chunk = np.zeros((len(time), self.horizon, self.size))
        chunk[..., 0] = time[:, None]
        chunk[..., 1] = np.arange(self.horizon)
        return chunk


class Homing:
    def __init__(self, observation_space, action_space, gain=3.0):
        self.gain = gain

    def decide(self, obs, time):
        return self.gain * obs["offset"][:, None]


simgym.register_env("toys/Reach-v0", "tests.toys:Reach")
