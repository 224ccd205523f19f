"""ACT: a transformer that writes a chunk at once, trained as a CVAE. NOTICE credits the method."""

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from simgym.policies.imitation import Batch
from simgym.policies.layers import mlp
from simgym.policies.losses import Losses, masked_mean
from simgym.policies.staged import Stage
from simgym.policies.stateful import Tensors
from simgym.utils.spaces import Space

from .control import ActController
from .model import ChunkModel
from .settings import ActSettings


def _places(count: int, width: int) -> nn.Parameter:
    return nn.Parameter(0.5 * torch.randn(count, width))


class Attention(nn.Module):
    """Lets tokens [batch, count, width] read others."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.ask = heads, nn.Linear(width, width)
        self.offer, self.output = nn.Linear(width, 2 * width), nn.Linear(width, width)

    def forward(self, tokens: Tensor, others: Tensor, seen: Tensor | None = None) -> Tensor:
        """`seen` [batch, count] masks the `others` that may be read."""
        parts = self.ask(tokens), *self.offer(others).chunk(2, -1)
        queries, keys, values = (
            one.unflatten(2, (self.heads, -1)).transpose(1, 2) for one in parts
        )
        mask = None if seen is None else seen[:, None, None]
        mixed = nn.functional.scaled_dot_product_attention(queries, keys, values, mask)
        attended: Tensor = self.output(torch.cat(mixed.unbind(1), -1))
        return attended


class Layer(nn.Module):
    """Self-attention, in a decoder attention to a memory, and an MLP, each after a norm."""

    def __init__(self, settings: ActSettings, decodes: bool = False) -> None:
        super().__init__()
        width, hidden = settings.width, settings.feedforward
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.own = Attention(width, settings.heads)
        self.cross = Attention(width, settings.heads) if decodes else None
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width))

    def forward(
        self, tokens: Tensor, memory: Tensor | None = None, seen: Tensor | None = None
    ) -> Tensor:
        tokens = tokens + self.own(standard := self.norm(tokens), standard, seen)
        if self.cross:
            tokens = tokens + self.cross(self.norm(tokens), memory)
        summed: Tensor = tokens + self.mlp(self.norm(tokens))
        return summed


class StyleEncoder(nn.Module):
    """The CVAE's encoder: a latent's mean and log variance, from a chunk and its first token."""

    def __init__(self, actions: int, settings: ActSettings) -> None:
        super().__init__()
        self.embed = nn.Linear(actions, settings.width)
        self.places = _places(1 + settings.horizon, settings.width)
        self.layers = nn.ModuleList(Layer(settings) for _ in range(settings.latent_layers))
        self.head = nn.Linear(settings.width, 2 * settings.latent)
        nn.init.zeros_(self.head.weight)

    def forward(self, first: Tensor, chunk: Tensor, valid: Tensor) -> tuple[Tensor, ...]:
        tokens = torch.cat([first, self.embed(chunk)], 1) + self.places
        for layer in self.layers:
            tokens = layer(tokens, seen=nn.functional.pad(valid, (1, 0), value=True))
        return tuple(self.head(tokens[:, 0]).chunk(2, -1))


class ActPolicy(ChunkModel, ActController):
    """ACT: a transformer that maps any cameras and vectors to a chunk of actions."""

    Settings = ActSettings
    settings: ActSettings
    controller = "act"

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        label_spec: dict[str, Any],
        settings: ActSettings,
    ) -> None:
        super().__init__(observation_space, action_space, label_spec, settings)
        ActController.__init__(self, self.run_stage, self.label_spec, settings.model_dump())
        width, cameras = settings.width, self.senses.each_camera().values()
        self.from_vector = mlp([self.senses.size, settings.feedforward, width], 1.0)
        self.from_maps = nn.Linear(settings.channels[-1], width) if cameras else None
        self.from_latent = nn.Linear(settings.latent, width, False) if settings.latent else None
        self.style = StyleEncoder(self.action_size, settings) if settings.latent else None
        self.places = _places(1 + sum(math.prod(one.shapes[-1][1:]) for one in cameras), width)
        self.queries = _places(settings.horizon, width)
        self.encoder = nn.ModuleList(Layer(settings) for _ in range(settings.encoder_layers))
        self.decoder = nn.ModuleList(Layer(settings, True) for _ in range(settings.decoder_layers))
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.head = nn.Linear(width, self.action_size)
        nn.init.zeros_(self.head.weight)

    def _tokens(self, obs: Tensors) -> Tensor:
        """The first token has the vector, and each other one a cell of a camera's maps."""
        vector, maps = self.senses.read(obs)
        cells = [one.flatten(2).transpose(1, 2) for one in maps]
        seen = [self.from_maps(torch.cat(cells, 1))] if self.from_maps else []
        return torch.cat([self.from_vector(vector)[:, None], *seen], 1) + self.places

    def _chunk(self, tokens: Tensor) -> Tensor:
        for layer in self.encoder:
            tokens = layer(tokens)
        memory, steps = self.norm(tokens), self.queries + tokens[:, :1]
        for layer in self.decoder:
            steps = layer(steps, memory)
        chunk: Tensor = self.head(self.norm(steps))
        return chunk

    def draw(self, count: int) -> Tensors:
        return {"noise": torch.randn(count, self.settings.latent)}

    def compute_loss(self, batch: Batch[Tensor]) -> tuple[Tensor, Losses]:
        """Return the chunks' mean absolute error, plus the latent's weighted divergence."""
        tokens = self._tokens(batch.obs)
        wanted = self.targets.outputs(batch.action, self.anchors(batch.obs))
        divergence = tokens.new_zeros(())
        if self.style and self.from_latent:
            mean, log_variance = self.style(tokens[:, :1].detach(), wanted, batch.valid)
            latent = mean + (log_variance / 2).exp() * batch.labels["noise"]
            tokens = torch.cat(
                [tokens[:, :1] + self.from_latent(latent)[:, None], tokens[:, 1:]], 1
            )
            divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(1).mean() / 2
        error = masked_mean((self._chunk(tokens) - wanted).abs().mean(2), batch.valid)
        logs = {"loss/chunk": error, "loss/divergence": divergence}
        return error + self.settings.kl_weight * divergence, logs

    @cached_property
    def stages(self) -> dict[str, Stage]:
        """At run time the latent is its prior's mean, which is zero."""

        def plan(obs: Tensors) -> tuple[Tensor]:
            return (self.targets.actions(self._chunk(self._tokens(obs)), self.anchors(obs)),)

        return {"plan": self.reading_stage(plan, "action")}
