"""A chunk model of your own. From this folder: `simgym train chunk_model.yaml`."""

import torch
from torch import nn

from simgym.cli import main
from simgym.config import Config
from simgym.policies.stateful import SteppedModel


class Chunker(SteppedModel):
    horizon = 2  # the actions in a chunk

    class Settings(Config):
        inputs: list[str]  # the parts of the observation to read, each a vector
        width: int = 128

    def __init__(self, observation_space, action_space, label_spec, settings):
        super().__init__(observation_space, action_space, label_spec, settings)
        size = sum(observation_space[name].shape[0] for name in settings.inputs)
        self.network = nn.Sequential(
            nn.BatchNorm1d(size, eps=1e-3),
            nn.Linear(size, settings.width),
            nn.SiLU(),
            nn.Linear(settings.width, self.horizon * action_space.shape[0]),
        )

    def step(self, obs, state):
        inputs = torch.cat([obs[name] for name in self.settings.inputs], 1)
        return {"action": self.network(inputs).unflatten(1, (self.horizon, -1))}

    def compute_loss(self, batch):
        errors = (self.step(batch.obs, {})["action"] - batch.action).abs()  # [B, H, A]
        return errors[batch.valid].mean(), {"error/first_action": errors[:, 0].mean()}


if __name__ == "__main__":
    main(["train", "chunk_model.yaml"])
