"""Diffusion Policy: a U-Net over a chunk's steps denoises it. NOTICE credits the method."""

import math
from functools import cached_property
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from simgym.policies.imitation import Batch
from simgym.policies.layers import mlp
from simgym.policies.losses import Losses, masked_mean
from simgym.policies.staged import Stage
from simgym.policies.stateful import Tensors
from simgym.utils.spaces import Space

from .control import DiffusionController
from .model import ChunkModel
from .settings import GROUPS, DiffusionPolicySettings

_WAVES = 8


class Block(nn.Module):
    """Two convolutions over [batch, channels, steps]. The condition scales and shifts the first's
    outputs."""

    def __init__(self, inputs: int, outputs: int, settings: DiffusionPolicySettings) -> None:
        super().__init__()
        self.first, self.second = (
            nn.Sequential(
                nn.Conv1d(size, outputs, settings.kernel, padding=settings.kernel // 2),
                nn.GroupNorm(GROUPS, outputs),
                nn.SiLU(),
            )
            for size in (inputs, outputs)
        )
        self.modulate = nn.Linear(settings.width, 2 * outputs)
        self.bypass = nn.Identity() if inputs == outputs else nn.Conv1d(inputs, outputs, 1)

    def forward(self, steps: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.modulate(condition)[..., None].chunk(2, 1)
        summed: Tensor = self.second(self.first(steps) * (1 + scale) + shift) + self.bypass(steps)
        return summed


class Unet(nn.Module):
    """Each level has a block on the way down and one on the way up, and half the steps of the level
    above it."""

    def __init__(self, actions: int, settings: DiffusionPolicySettings) -> None:
        super().__init__()
        sizes = list(settings.unet)
        self.entry = nn.Conv1d(actions, sizes[0], 1)
        self.places = nn.Parameter(0.5 * torch.randn(sizes[0], settings.horizon))
        self.down = nn.ModuleList(Block(*pair, settings) for pair in pairwise([sizes[0], *sizes]))
        self.halve = nn.ModuleList(nn.Conv1d(size, size, 3, 2, 1) for size in sizes[:-1])
        self.middle = Block(sizes[-1], sizes[-1], settings)
        self.double_ = nn.ModuleList(nn.ConvTranspose1d(b, a, 2, 2) for a, b in pairwise(sizes))
        self.up = nn.ModuleList(Block(2 * size, size, settings) for size in sizes[:-1])
        self.head = nn.Conv1d(sizes[0], actions, 1)
        nn.init.zeros_(self.head.weight)

    def forward(self, chunk: Tensor, condition: Tensor) -> Tensor:
        steps, skipped = self.entry(chunk.transpose(1, 2)) + self.places, []
        for block, halve in zip(self.down, self.halve, strict=False):
            skipped.append(block(steps, condition))
            steps = halve(skipped[-1])
        steps = self.middle(self.down[-1](steps, condition), condition)
        for double, block, skip in reversed([*zip(self.double_, self.up, skipped, strict=True)]):
            steps = block(torch.cat([double(steps)[..., : skip.shape[2]], skip], 1), condition)
        clean: Tensor = self.head(steps)
        return clean.transpose(1, 2)


class DiffusionPolicy(ChunkModel, DiffusionController):
    """Diffusion Policy: it denoises a chunk of actions, given any cameras and vectors."""

    Settings = DiffusionPolicySettings
    settings: DiffusionPolicySettings
    controller = "diffusion_policy"

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        label_spec: dict[str, Any],
        settings: DiffusionPolicySettings,
    ) -> None:
        super().__init__(observation_space, action_space, label_spec, settings)
        DiffusionController.__init__(self, self.run_stage, self.label_spec, settings.model_dump())
        width = settings.width
        self.encoder = mlp([self.senses.size, *[width] * 3], 1.0)
        self.from_level = nn.Linear(2 * _WAVES, width)
        self.unet = Unet(self.action_size, settings)

    def _condition(self, obs: Tensors) -> Tensor:
        condition: Tensor = self.encoder(self.senses.read(obs)[0])
        return condition

    def _clean(self, condition: Tensor, noisy: Tensor, level: Tensor) -> Tensor:
        """It estimates the chunk itself, and not the noise, since that takes fewer steps."""
        angles = level * math.pi / 2 * torch.arange(1, _WAVES + 1, device=level.device)
        waves = self.from_level(torch.cat([angles.sin(), angles.cos()], 1))
        clean: Tensor = self.unet(noisy, nn.functional.silu(condition + waves))
        return clean

    def draw(self, count: int) -> Tensors:
        """High levels are drawn more often, since only there does it need the observation."""
        noise = torch.randn(count, self.horizon, self.action_size)
        return {"noise": noise, "level": torch.rand(count, 1).sqrt()}

    def compute_loss(self, batch: Batch[Tensor]) -> tuple[Tensor, Losses]:
        """Return the mean squared error of the chunks that it finds in noisy ones."""
        wanted = self.targets.outputs(batch.action, self.anchors(batch.obs))
        level = batch.labels["level"]
        angle = level[..., None] * math.pi / 2
        noisy = angle.cos() * wanted + angle.sin() * batch.labels["noise"]
        errors = self._clean(self._condition(batch.obs), noisy, level) - wanted
        loss = masked_mean(errors.square().mean(2), batch.valid)
        return loss, {"loss/chunk": loss}

    @cached_property
    def stages(self) -> dict[str, Stage]:
        def see(obs: Tensors) -> tuple[Tensor, Tensor]:
            return self._condition(obs), self.anchors(obs)

        def denoise(anchors: Tensor, *inputs: Tensor) -> tuple[Tensor, Tensor]:
            clean = self.targets.bounded(self._clean(*inputs), anchors)
            return clean, self.targets.actions(clean, anchors)

        inputs = ["anchors", "condition", "noisy", "level"]
        return {
            "see": self.reading_stage(see, "condition", "anchors"),
            "denoise": Stage(denoise, inputs, ["clean", "action"], {}),
        }

    def example_inputs(self, stage: str, known: Tensors) -> Tensors:
        drawn = self.draw(len(next(iter(known.values()))))
        if stage == "denoise":
            return known | {"noisy": drawn["noise"], "level": drawn["level"]}
        return super().example_inputs(stage, known)
