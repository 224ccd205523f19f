"""A recurrent policy of your own, under PPO. From this folder: `simgym train gru_policy.yaml`."""

import sys

import gymnasium as gym
import torch

from simgym.cli import main
from simgym.config import Config
from simgym.policies.actor import Actor


class Gru(Actor):
    class Settings(Config):
        width: int = 64  # The base adds `inputs` and `initial_noise`.

    def __init__(self, observation_space, action_space, label_spec, settings):
        super().__init__(observation_space, action_space, label_spec, settings)
        self.cell = torch.nn.GRUCell(self.input_size, settings.width)
        self.head = torch.nn.Linear(settings.width, self.action_size)

    def empty_state(self, batch):
        return {"memory": torch.zeros(batch, self.settings.width)}

    def action_mean(self, obs, state):
        memory = self.cell(self.features(obs), state["memory"])
        return self.head(memory), {"memory": memory}


def pendulum_without_speed():
    """Make a pendulum that shows only its angle, so that a policy must remember to know more."""
    angle = gym.spaces.Box(-1, 1, (2,))
    return gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), lambda obs: obs[:2], angle)


if __name__ == "__main__":
    main(["train", "gru_policy.yaml", *sys.argv[1:]])
