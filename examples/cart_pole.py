"""A task for the trainer `world_model`. From this folder: `simgym train cart_pole.yaml`.

The formulas say what a state is, what is observed and what it costs. They hold no physics: how a
push moves the cart and the pole is for the model to learn.
"""

import gymnasium as gym
import numpy as np
import torch

from simgym.batched import BatchedEnv, Transition
from simgym.batched.differentiable import Differentiable, View

STEP, RAIL, TILT = 0.04, 1.5, 0.6
"""The seconds of a step, and the metres and radians at which an episode fails."""


class CartPole(BatchedEnv):
    """Balance a pole for 8 s, and end with the cart at the middle of its rail."""

    control_dt, own_step_limit = STEP, 200

    def _build(self):
        self.motion = np.zeros((self.num_envs, 4))  # place, angle, and their speeds
        return gym.spaces.Box(-np.inf, np.inf, (4,), np.float32), 1

    def _reset(self, ids, options):
        self.motion[ids] = self.np_random.uniform(-1, 1, (len(ids), 4)) * [0.8, 0.15, 0.2, 0.2]

    def _step(self, actions, live):
        place, angle, speeds = self.motion[:, 0], self.motion[:, 1], self.motion[:, 2:]
        push = 8 * actions[:, 0]
        tipping = (9.81 * np.sin(angle) - push * np.cos(angle)) / 0.7
        speeds += STEP * np.column_stack([push, tipping]) * live[:, None]
        self.motion[:, :2] += STEP * speeds * live[:, None]
        failed = (np.abs(place) > RAIL) | (np.abs(angle) > TILT)
        info = {"is_success": ~failed & (np.abs(place) < 0.2)}
        return Transition(1.0 - failed, failed, np.zeros_like(failed), info)

    def _observe(self):
        return self.motion.astype(np.float32)

    def _state(self):
        return {"motion": self.motion}

    def differentiable(self, parts, device):
        return Formulas(self)


class Formulas(Differentiable):
    change_size = 2  # the model predicts the change of both speeds

    def __init__(self, env):
        self.env = env

    def read(self, before):
        return torch.tensor(self.env.motion, dtype=torch.float32)

    def view(self, state, random):
        shares = (state[:, 0] / RAIL) ** 2 + (state[:, 1] / TILT) ** 2
        return View({"": state}, features=state, loss=shares, safety=10 * (1 - shares))

    def advance(self, state, action, change, random):
        speeds = state[:, 2:] + 0.3 * change
        return torch.cat([state[:, :2] + STEP * speeds, speeds], 1)

    def measure(self, state):
        return state[:, 2:] / 0.02
