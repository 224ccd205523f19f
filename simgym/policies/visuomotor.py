"""A small policy for any task: key points from each image, and a chunk of actions from those."""

import math
from typing import Any

import gymnasium as gym
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from simgym.config import OneOrMore
from simgym.errors import UserError
from simgym.policies.imitation import Batch
from simgym.policies.layers import (
    ActionRange,
    InputSettings,
    Normaliser,
    is_picture,
    mlp,
    select_inputs,
)
from simgym.policies.losses import Losses, smooth_l1
from simgym.policies.stateful import SteppedModel, Tensors
from simgym.utils.spaces import Space, as_parts

_WORD_WIDTH = 16


class VisuomotorSettings(InputSettings):
    """The policy `visuomotor`."""

    hidden: OneOrMore[PositiveInt] = (256, 256)
    """The widths of the hidden layers."""
    horizon: int = Field(4, ge=1, le=1000)
    """The number of actions in a chunk. All are taken."""
    key_points: PositiveInt = 16
    """The number of key points that it finds in each image."""


class KeyPoints(nn.Module):
    """Where each of some learned features is, by a spatial softmax. NOTICE credits the method."""

    def __init__(self, shape: tuple[int, ...], count: int) -> None:
        super().__init__()
        self.maps = nn.Sequential(
            *(nn.Conv2d(shape[2], 24, 4, 4), nn.ReLU(inplace=True)),
            *(nn.Conv2d(24, 24, 3, padding=1), nn.ReLU(inplace=True)),
            nn.Conv2d(24, count, 1),
        )
        grid = torch.cartesian_prod(*(torch.linspace(-1, 1, side // 4) for side in shape[:2]))
        self.grid = nn.Buffer(grid, persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        maps: Tensor = self.maps((image.float() / 64 - 2).permute(0, 3, 1, 2))
        return (maps.flatten(2).softmax(2) @ self.grid).flatten(1)


class VisuomotorPolicy(SteppedModel):
    """Maps any task's images, vectors and instruction to a chunk of actions."""

    Settings = VisuomotorSettings
    keep_float = ("eyes",)

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        label_spec: dict[str, Any],
        settings: VisuomotorSettings,
    ) -> None:
        flat = len(action_space.shape or ()) == 1
        if not (flat and isinstance(action_space, gym.spaces.Box) and action_space.is_bounded()):
            raise UserError(
                f"The visuomotor policy needs a vector of bounded actions, not {action_space}."
            )
        keys, read = select_inputs(observation_space, settings.inputs)
        super().__init__(read, action_space, label_spec, settings)
        self.horizon, parts = settings.horizon, dict(as_parts(read))
        words = "instruction" in parts and label_spec.get("instruction", {}).get("vocabulary")
        self.words = nn.Embedding(len(words), _WORD_WIDTH, padding_idx=0) if words else None
        self.images = [key for key, part in parts.items() if is_picture(part)]
        self.vectors = [
            k for k in keys if k not in self.images and not (words and k == "instruction")
        ]
        self.eyes = nn.ModuleList(
            KeyPoints(parts[key].shape or (), settings.key_points) for key in self.images
        )
        sizes = {key: math.prod(part.shape or ()) for key, part in parts.items()}
        self.normaliser = Normaliser(sum(sizes[key] for key in self.vectors))
        width = len(self.normaliser.mean) + 2 * settings.key_points * len(self.images)
        width += _WORD_WIDTH * sizes["instruction"] if words else 0
        outputs = settings.horizon * action_space.shape[0]
        self.network = mlp([width, *settings.hidden, outputs], output_gain=0.1)
        self.range = ActionRange(action_space)

    def update_statistics(self, obs: Tensors) -> None:
        """Set the statistics of the vectors, unless the model has been trained before."""
        if self.vectors and not self.normaliser.count:
            self.normaliser.update(self._vector(obs))

    def compute_loss(self, batch: Batch[Tensor]) -> tuple[Tensor, Losses]:
        """Return the chunks' mean error, with the action range as [-1, 1]."""
        loss = smooth_l1(self(batch.obs) - self.range.to_unit(batch.action), 0.1).mean()
        return loss, {"loss/act/chunk": loss}

    def _vector(self, obs: Tensors) -> Tensor:
        """The parts that are neither images nor words, side by side."""
        return torch.cat([obs[k].reshape(obs[k].shape[0], -1).float() for k in self.vectors], 1)

    def forward(self, obs: Tensors) -> Tensor:
        """Return chunks [batch, horizon, action], with the action range as [-1, 1]."""
        features = [eye(obs[key]) for key, eye in zip(self.images, self.eyes, strict=True)]
        if self.vectors:
            features.append(self.normaliser(self._vector(obs)))
        if self.words:
            features.append(self.words(obs["instruction"].long()).flatten(1))
        chunks: Tensor = self.network(torch.cat(features, 1))
        return chunks.reshape(-1, self.horizon, len(self.range.centre))

    def step(self, obs: Tensors, state: Tensors) -> Tensors:
        return {"action": self.range(self(obs))}
