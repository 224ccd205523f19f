"""The mixture-of-experts tracker: a causal transformer whose router reads the reference."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple, Self

import gymnasium as gym
import torch
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator
from torch import Tensor, nn

from simgym.config import Config, OneOrMore
from simgym.errors import UserError, unknown
from simgym.policies.attention import Cache, WindowAttention
from simgym.policies.experts import Choice, Experts, SwiGlu
from simgym.policies.layers import Normaliser, select_inputs
from simgym.policies.router import Router, RouterSettings
from simgym.policies.stateful import SteppedModel, Tensors
from simgym.utils.spaces import Space

_SUMMARY_FRAMES = 1.2
"""The standard deviation of the bell over the frames that each summary starts as."""


class MoeSettings(Config):
    inputs: OneOrMore[str] | None = Field(None, min_length=1)
    """The parts of the observation that the policy reads. By default, all but `privileged`."""
    window: Annotated[int, Field(ge=1, le=4096)] = 64
    """How many steps attention sees, the present one included."""
    layers: Annotated[int, Field(ge=1, le=64)] = 1
    width: PositiveInt = 192
    encoder_hidden: PositiveInt = 256
    heads: PositiveInt = 4
    kv_heads: PositiveInt = 1
    head_size: PositiveInt = 32
    experts: Annotated[int, Field(ge=0, le=4096)] = 64
    """Routed experts a layer. With 0 there is no router, and the model is dense."""
    active: PositiveInt = 2
    expert_hidden: PositiveInt = 32
    shared_hidden: NonNegativeInt = 192
    """Of the expert that every step uses, or 0 for none."""
    summaries: PositiveInt = 4
    """How many learned blends of the reference's frames the transformer reads."""
    sharp_frames: OneOrMore[NonNegativeInt] = ()
    """Frames, by their place in the reference, whose departure from their neighbours it reads."""
    router: RouterSettings = RouterSettings()

    @model_validator(mode="after")
    def _fit(self) -> Self:
        if self.heads % self.kv_heads:
            raise ValueError("heads must be a multiple of kv_heads")
        if 0 < self.experts < self.active:
            raise ValueError("active must be at most experts")
        if not (self.experts or self.shared_hidden):
            raise ValueError("a model with no experts needs a shared_hidden")
        return self


class Inputs(NamedTuple):
    """Standardised observations."""

    frames: Tensor
    """[..., frames, features]: the reference."""
    senses: Tensor
    """[..., values]: all else."""


class Layer(nn.Module):
    def __init__(self, settings: MoeSettings) -> None:
        super().__init__()
        s = settings
        self.attention = WindowAttention(s.width, s.heads, s.kv_heads, s.head_size, s.window)
        self.shared = SwiGlu(s.width, s.shared_hidden) if s.shared_hidden else None
        self.experts = Experts(SwiGlu(s.width, s.expert_hidden) for _ in range(s.experts))

    def forward(
        self, tokens: Tensor, attend: Callable[[Tensor], Tensor], choice: Choice | None
    ) -> Tensor:
        tokens = tokens + attend(standard(tokens))
        inputs = standard(tokens)
        if self.shared is not None:
            tokens = tokens + self.shared(inputs)
        return tokens if choice is None else tokens + self.experts(inputs, choice)


def standard(tokens: Tensor) -> Tensor:
    return nn.functional.layer_norm(tokens, tokens.shape[-1:])


class MoePolicy(SteppedModel):
    """A causal transformer with sparse experts, which a router picks by the reference."""

    Settings = MoeSettings
    keep_float = ("router",)

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        label_spec: dict[str, Any],
        settings: MoeSettings,
    ) -> None:
        keys, observation_space = select_inputs(observation_space, settings.inputs)
        super().__init__(observation_space, action_space, label_spec, settings)
        frames, features = _reference_shape(label_spec, keys, settings)
        assert isinstance(observation_space, gym.spaces.Dict)
        self.keys = ["reference", *(key for key in keys if key != "reference")]
        """The order of the parts in a flat observation."""
        sizes = {key: gym.spaces.flatdim(observation_space[key]) for key in self.keys[1:]}
        self.reference_shape = frames, features
        self.input_size = gym.spaces.flatdim(observation_space)
        # Frames share their statistics, so a difference between frames remains a velocity.
        self.frame_normaliser = Normaliser(features)
        self.sense_normaliser = Normaliser(sum(sizes.values()))

        self.router: Router | None = None
        self._routed = _columns_of(settings.router.inputs, sizes)
        if settings.experts:
            self.router = Router(
                settings.router, frames, features, len(self._routed), settings.experts
            )
        self.blends = nn.Parameter(_first_blends(frames, settings.summaries, settings.sharp_frames))
        self.feature_size = len(self.blends) * features + sum(sizes.values())
        self.encoder = nn.Sequential(
            nn.Linear(self.feature_size, settings.encoder_hidden),
            nn.LayerNorm(settings.encoder_hidden, elementwise_affine=False),
            nn.SiLU(),
            nn.Linear(settings.encoder_hidden, settings.width),
        )
        self.layers = nn.ModuleList(Layer(settings) for _ in range(settings.layers))
        actions = gym.spaces.flatdim(action_space)
        # It reads the features too: much of a tracker's action is a linear feedback on them.
        self.head = nn.Linear(settings.width + self.feature_size, actions)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def each_layer(self) -> list[Layer]:
        return [layer for layer in self.layers if isinstance(layer, Layer)]

    def split(self, flat: Tensor) -> tuple[Tensor, Tensor]:
        """Flat observations [..., input_size] as the reference's frames, and the rest."""
        size = math.prod(self.reference_shape)
        return flat[..., :size].unflatten(-1, self.reference_shape), flat[..., size:]

    def standardise(self, frames: Tensor, senses: Tensor) -> Inputs:
        return Inputs(self.frame_normaliser(frames), self.sense_normaliser(senses))

    def read(self, obs: Tensors) -> Inputs:
        frames = obs["reference"].unflatten(-1, self.reference_shape)
        return self.standardise(frames, torch.cat([obs[key] for key in self.keys[1:]], -1))

    def features(self, inputs: Inputs) -> Tensor:
        return torch.cat([(self.blends @ inputs.frames).flatten(-2), inputs.senses], -1)

    def route(self, inputs: Inputs) -> Tensor:
        """The router's logits [..., experts]."""
        assert self.router is not None
        others = inputs.senses.flatten(0, -2)[:, self._routed] if self._routed else None
        logits: Tensor = self.router(inputs.frames.flatten(0, -3), others)
        return logits.view(*inputs.senses.shape[:-1], -1)

    def forward(
        self,
        features: Tensor,
        choice: Choice | None,
        steps: Tensor,
        past: Sequence[Cache] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Unclipped actions and last hidden values of whole sequences [batch, time, features].

        `steps` and each layer's `past` are as in `WindowAttention.forward`.
        """
        attends = [
            partial(layer.attention, steps=steps, past=past[index] if past else None)
            for index, layer in enumerate(self.each_layer())
        ]
        return self._transform(features, attends, choice)

    def _transform(
        self, features: Tensor, attends: Sequence[Callable[[Tensor], Tensor]], choice: Choice | None
    ) -> tuple[Tensor, Tensor]:
        tokens = self.encoder(features)
        for layer, attend in zip(self.layers, attends, strict=True):
            tokens = layer(tokens, attend, choice)
        hidden = standard(tokens)
        return self.head(torch.cat([hidden, features], -1)), hidden

    def empty_state(self, batch: int) -> Tensors:
        state = {"steps": torch.zeros(batch, 1, dtype=torch.int64, device=self.device)}
        if self.router:
            state["routing"] = self.blends.new_zeros(batch, self.settings.experts)
        for index, layer in enumerate(self.each_layer()):
            state[f"keys_{index}"], state[f"values_{index}"] = layer.attention.empty_cache(batch)
        return state

    def rings(self) -> list[str]:
        return [f"{part}_{index}" for index in range(len(self.layers)) for part in Cache._fields]

    def caches(self, state: Tensors) -> list[Cache]:
        return [Cache(state[f"keys_{i}"], state[f"values_{i}"]) for i in range(len(self.layers))]

    def advance(self, inputs: Inputs, state: Tensors) -> tuple[Tensor, Choice | None]:
        """One cached step's unclipped actions [batch, action], and the experts that it used."""
        choice = None
        if self.router:
            # The average starts from zero, which scales all alike, and so changes no choice.
            kept = self.settings.router.smoothing
            state["routing"].mul_(kept).add_(self.route(inputs).softmax(-1), alpha=1 - kept)
            choice = Choice.top(state["routing"], self.settings.active)
        attends = [
            partial(layer.attention.step, steps=state["steps"], cache=cache)
            for layer, cache in zip(self.each_layer(), self.caches(state), strict=True)
        ]
        actions, _ = self._transform(self.features(inputs), attends, choice)
        state["steps"].add_(1)
        return actions, choice

    def step(self, obs: Tensors, state: Tensors) -> Tensors:
        actions, choice = self.advance(self.read(obs), state)
        return {"action": actions.clamp(-1, 1)[:, None]} | (choice._asdict() if choice else {})

    @torch.no_grad()
    def run_episodes(self, obs: Tensors) -> Tensor:
        """The actions of `step` for observations [batch, time, ...], in one pass with no cache."""
        inputs, choice = self.read(obs), None
        batch, time = inputs.senses.shape[:2]
        if self.router:
            kept = self.settings.router.smoothing
            averages = self.route(inputs).softmax(-1) * (1 - kept)
            for index in range(1, time):
                averages[:, index] += kept * averages[:, index - 1]
            choice = Choice.top(averages, self.settings.active)
        steps = torch.arange(time, device=self.device).expand(batch, time)
        return self.forward(self.features(inputs), choice, steps)[0].clamp(-1, 1)

    def count_weights(self) -> tuple[int, int]:
        """How many weights it has, and how many of them a step reads."""
        settings, total = self.settings, sum(weight.numel() for weight in self.parameters())
        idle = max(0, settings.experts - settings.active) * settings.layers
        return total, total - idle * 3 * settings.width * settings.expert_hidden


def _reference_shape(
    label_spec: dict[str, Any], keys: list[str], settings: MoeSettings
) -> tuple[int, int]:
    if "reference" not in label_spec:
        raise UserError(
            "The moe policy tracks a reference, and needs an env whose `label_spec` describes one, "
            "such as simgym/HumanoidTrack-v0."
        )
    if "reference" not in keys or len(keys) < 2:
        raise UserError("policy.inputs must hold `reference` and at least one other part.")
    frames, features = label_spec["reference"]["shape"]
    least = settings.router.least_frames if settings.experts else 1
    if frames < (least := max(least, *(frame + 1 for frame in settings.sharp_frames), 1)):
        raise UserError(
            f"The policy's router and sharp_frames need {least} or more frames of the reference, "
            f"but the env shows {frames}. Add to env.future_frames."
        )
    return frames, features


def _columns_of(parts: Sequence[str], sizes: dict[str, int]) -> list[int]:
    for part in set(parts) - sizes.keys():
        raise unknown("policy.router.inputs part", part, sizes)
    names = [name for name, size in sizes.items() for _ in range(size)]
    return [column for column, name in enumerate(names) if name in parts]


def _first_blends(frames: int, summaries: int, sharp: Sequence[int]) -> Tensor:
    """[blends, frames]: bells spread over the frames, and each sharp frame less its own bell."""
    centres = torch.cat([torch.linspace(0, frames - 1, summaries), torch.tensor(sharp)])
    distances = (torch.arange(frames) - centres[:, None]) / _SUMMARY_FRAMES
    blends = (-0.5 * distances.square()).softmax(1)
    blends[summaries:] = torch.eye(frames)[list(sharp)] - blends[summaries:]
    return blends
