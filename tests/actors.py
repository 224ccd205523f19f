"""A task that needs memory, and actors that are written as a user's plug-ins would be."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn

import simgym
from simgym.batched import BatchedEnv, EnvSettings, Transition
from simgym.config import Config
from simgym.policies.actor import Actor
from simgym.policies.routing_losses import balance_loss, consistency_loss

RECALL = "tests.actors:toys/Recall-v0"


class Recall(BatchedEnv):
    """Only the first observation shows a sign, which the fourth action must have."""

    Settings = EnvSettings
    control_dt = 0.1
    episodes_per_case = 100

    def _build(self):
        self.sign = np.zeros(self.num_envs)
        box = gym.spaces.Box(-9, 9, (1,))
        return gym.spaces.Dict(cue=box, clock=box), 1

    def _reset(self, ids, options):
        self.sign[ids] = self.np_random.choice([-1, 1], len(ids))

    def _step(self, actions, live):
        over = self.episode_steps >= 4
        reward = over * actions[:, 0] * self.sign
        return Transition(reward, over, np.zeros_like(over), {"is_success": reward > 0})

    def _observe(self):
        parts = {"cue": self.sign * (self.episode_steps == 0), "clock": self.episode_steps}
        return {name: part[:, None].astype(np.float32) for name, part in parts.items()}

    def _state(self):
        return {"sign": self.sign}


class Lstm(Actor):
    """It has no settings. Its state has torch's layout, and parts of other shapes and types."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.lstm = nn.LSTM(self.input_size + self.action_size, 4, num_layers=2)
        self.head = nn.Linear(4, self.action_size)

    def empty_state(self, batch):
        zeros, actions = torch.zeros(2, batch, 4), torch.zeros(batch, self.action_size)
        begun = torch.zeros(batch, dtype=torch.bool)
        return {"h": zeros, "c": zeros, "action": actions, "earlier": actions, "begun": begun}

    def action_mean(self, obs, state):
        inputs = torch.cat([self.features(obs), state["earlier"]], 1)
        outputs, (h, c) = self.lstm(inputs[None], (state["h"], state["c"]))
        mean = self.head(outputs[0]) + 0.1 * state["begun"][:, None]
        begun = torch.ones_like(state["begun"])
        return mean, {"h": h, "c": c, "action": mean, "earlier": state["action"], "begun": begun}


class Mixture(Actor):
    """A mixture of linear experts with no state, which returns the router's losses."""

    class Settings(Config):
        consistency: float = 1.0

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.router = nn.Linear(self.input_size, 3)
        self.experts = nn.Linear(self.input_size, 3 * self.action_size)

    def mix(self, obs):
        features = self.features(obs)
        probabilities = self.router(features).softmax(-1)
        means = self.experts(features).unflatten(-1, (3, -1))
        return (probabilities[..., None] * means).sum(-2), probabilities

    def action_mean(self, obs, state):
        return self.mix(obs)[0], state

    def unroll(self, obs, state, first):
        means, probabilities = self.mix(obs)
        consistency = self.settings.consistency * consistency_loss(probabilities, first)
        return means, {"consistency": consistency, "balance": 0.01 * balance_loss(probabilities)}


simgym.register_env("toys/Recall-v0", "tests.actors:Recall")
