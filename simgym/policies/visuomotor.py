"""A small policy for any task: key points from each image, and a chunk of actions from those."""

from typing import Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from simgym.config import OneOrMore
from simgym.policies.imitation import Batch
from simgym.policies.layers import ActionRange, InputSettings, mlp, select_inputs
from simgym.policies.losses import Losses, smooth_l1
from simgym.policies.parts import PartReader, action_vector
from simgym.policies.stateful import SteppedModel, Tensors
from simgym.utils.spaces import Space, as_parts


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


class VisuomotorPolicy(SteppedModel, PartReader):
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
        actions = action_vector(action_space, "visuomotor")
        _, read = select_inputs(observation_space, settings.inputs)
        super().__init__(read, action_space, label_spec, settings)
        self.horizon, parts = settings.horizon, dict(as_parts(read))
        self.sort_parts(read, label_spec)
        self.eyes = nn.ModuleList(
            KeyPoints(parts[key].shape or (), settings.key_points) for key in self.images
        )
        width = self.vector_size + 2 * settings.key_points * len(self.images)
        outputs = settings.horizon * actions.shape[0]
        self.network = mlp([width, *settings.hidden, outputs], output_gain=0.1)
        self.range = ActionRange(actions)

    def compute_loss(self, batch: Batch[Tensor]) -> tuple[Tensor, Losses]:
        """Return the chunks' mean error, with the action range as [-1, 1]."""
        loss = smooth_l1(self(batch.obs) - self.range.to_unit(batch.action), 0.1).mean()
        return loss, {"loss/act/chunk": loss}

    def forward(self, obs: Tensors) -> Tensor:
        """Return chunks [batch, horizon, action], with the action range as [-1, 1]."""
        features = [eye(obs[key]) for key, eye in zip(self.images, self.eyes, strict=True)]
        chunks: Tensor = self.network(torch.cat([*features, *self.vector(obs)], 1))
        return chunks.reshape(-1, self.horizon, len(self.range.centre))

    def step(self, obs: Tensors, state: Tensors) -> Tensors:
        return {"action": self.range(self(obs))}
