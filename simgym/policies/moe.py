"""The mixture-of-experts tracker: a causal transformer whose router reads the reference."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple, Self

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from simgym.config import OneOrMore
from simgym.errors import UserError, unknown
from simgym.policies.actor import Actor, ActorSettings, Replayed
from simgym.policies.attention import Cache, WindowAttention
from simgym.policies.experts import Choice, Experts, SwiGlu
from simgym.policies.layers import Normaliser
from simgym.policies.losses import Losses
from simgym.policies.recall import Recall, RecallSettings
from simgym.policies.router import Router, RouterSettings
from simgym.policies.routing_losses import (
    balance_loss,
    choice_shares,
    consistency_loss,
    indecision_loss,
    jensen_shannon,
)
from simgym.policies.stateful import Tensors
from simgym.utils.spaces import Space

_SUMMARY_FRAMES = 1.2
"""The standard deviation of the bell over the frames that each summary starts as."""
_USAGE_MEMORY = 0.9


class MoeSettings(RecallSettings, ActorSettings):
    """The settings of the policy `moe`, whose `inputs` must include `reference`."""

    initial_noise: PositiveFloat = 0.2
    """The exploration's first standard deviation under the trainer `ppo`, with the action range as
    [-1, 1]. The trainer `router` has its own `ppo.initial_noise`."""
    window: Annotated[int, Field(ge=1, le=4096)] = 64
    """How many steps attention sees, the present one included, up to 4,096."""
    layers: Annotated[int, Field(ge=1, le=64)] = 1
    """How many transformer layers there are, up to 64."""
    width: PositiveInt = 192
    """The width of a token."""
    encoder_hidden: PositiveInt = 256
    """The hidden width of the MLP that makes a token."""
    heads: PositiveInt = 4
    """How many query heads attention has. It must be a multiple of `kv_heads`."""
    kv_heads: PositiveInt = 1
    """How many key and value heads the query heads share."""
    head_size: PositiveInt = 32
    """The width of each head."""
    experts: Annotated[int, Field(ge=0, le=4096)] = 64
    """How many routed experts a layer has, up to 4,096. With 0 the model is dense."""
    active: PositiveInt = 2
    """How many of the routed experts a step uses."""
    expert_hidden: PositiveInt = 32
    """The hidden width of a routed expert."""
    shared_hidden: NonNegativeInt = 192
    """The hidden width of the expert that every step uses, or 0 for none."""
    summaries: PositiveInt = 4
    """How many learned blends of the reference's frames a token holds, in place of every frame."""
    sharp_frames: OneOrMore[NonNegativeInt] = ()
    """Places in `future_frames`, from 0. A token also holds how these frames depart from their
    neighbours, which lets the policy cancel their jitter."""
    averaged: OneOrMore[str] = ()
    """The parts of the observation, other than `reference`, whose moving average a token holds."""
    router: RouterSettings = RouterSettings()
    """The router, which chooses the experts for all layers."""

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
    """Attention, and then a shared expert and the routed ones."""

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
    """Standardise each token, with no learned scale."""
    return nn.functional.layer_norm(tokens, tokens.shape[-1:])


class MoePolicy(Actor):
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
        super().__init__(observation_space, action_space, label_spec, settings)
        keys = self.input_keys
        self.reference_shape = frames, features = _reference_shape(label_spec, keys, settings)
        self.input_keys = ["reference", *(key for key in keys if key != "reference")]
        sizes = {key: self._shapes[key][0] for key in self.input_keys[1:]}
        self.routing_is_frozen = False
        self.log_std = None  # a student that only imitates has no exploration to store
        # Frames share their statistics, so a difference between frames remains a velocity.
        del self.normaliser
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
        columns = torch.arange(len(self.blends) * features, self.feature_size)
        places = dict(zip(sizes, columns.split(list(sizes.values())), strict=True))
        self.recall = Recall(settings, settings.averaged, places, label_spec)
        read = self.feature_size + self.recall.size
        self.encoder = nn.Sequential(
            nn.Linear(read, settings.encoder_hidden),
            nn.LayerNorm(settings.encoder_hidden, elementwise_affine=False),
            nn.SiLU(),
            nn.Linear(settings.encoder_hidden, settings.width),
        )
        self.layers = nn.ModuleList(Layer(settings) for _ in range(settings.layers))
        # It reads the features too: much of a tracker's action is a linear feedback on them.
        self.head = nn.Linear(settings.width + read, self.action_size + self.recall.estimates)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def each_layer(self) -> list[Layer]:
        """List the transformer's layers."""
        return [layer for layer in self.layers if isinstance(layer, Layer)]

    def _raw(self, obs: Tensors) -> tuple[Tensor, Tensor]:
        senses = torch.cat([obs[key] for key in self.input_keys[1:]], -1)
        return obs["reference"].unflatten(-1, self.reference_shape), senses

    def read(self, obs: Tensors) -> Inputs:
        """Standardise the parts of observations [..., size]."""
        frames, senses = self._raw(obs)
        return Inputs(self.frame_normaliser(frames), self.sense_normaliser(senses))

    def update_statistics(self, obs: Tensors) -> None:
        if not self.routing_is_frozen:
            frames, senses = self._raw(obs)
            self.frame_normaliser.update(frames.flatten(0, 1))
            self.sense_normaliser.update(senses)

    def features(self, obs: Tensors) -> Tensor:
        """Return what a token is made of [..., feature_size], as `blend` does."""
        return self.blend(self.read(obs))

    def blend(self, inputs: Inputs) -> Tensor:
        """Return the blends of the reference's frames and then the senses [..., feature_size]."""
        return torch.cat([(self.blends @ inputs.frames).flatten(-2), inputs.senses], -1)

    def route(self, inputs: Inputs) -> Tensor:
        """Return the router's logits [..., experts]."""
        assert self.router is not None
        others = inputs.senses.flatten(0, -2)[:, self._routed] if self._routed else None
        logits: Tensor = self.router(inputs.frames.flatten(0, -3), others)
        return logits.view(*inputs.senses.shape[:-1], -1)

    def freeze_routing(self, frozen: bool) -> None:
        """Fix, or free again, the router, the blends and the input statistics.

        While they are fixed, `unroll` reuses the features and the choices of the rollout.
        """
        self.routing_is_frozen = frozen
        for weights in (self.blends, *(self.router.parameters() if self.router else ())):
            weights.requires_grad_(not frozen)

    def split_sparse(self, weights: list[nn.Parameter]) -> tuple[list[Any], list[Any]]:
        routed = (self.router, *(layer.experts for layer in self.each_layer()))
        sparse = {one for module in routed if module for one in module.parameters()}
        return [w for w in weights if w not in sparse], [w for w in weights if w in sparse]

    def forward(
        self,
        features: Tensor,
        choice: Choice | None,
        steps: Tensor,
        past: Sequence[Cache] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return the means and last hidden values of whole sequences [batch, time, features].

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
        return state | self.recall.empty(batch)

    def rings(self) -> list[str]:
        return [f"{part}_{index}" for index in range(len(self.layers)) for part in Cache._fields]

    def _caches(self, state: Tensors) -> list[Cache]:
        return [Cache(state[f"keys_{i}"], state[f"values_{i}"]) for i in range(len(self.layers))]

    def past(self, state: Tensors) -> list[Cache]:
        """Copy each layer's cache, oldest first, for segments that begin at `state`."""
        return [cache.oldest_first(state["steps"][:, 0]) for cache in self._caches(state)]

    def advance(self, obs: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        """Take one step on the caches. The details are the "experts" and "gates" that it used."""
        means, details, recalled = self._step(obs, state)
        for name, tensor in recalled.items():
            state[name].copy_(tensor)
        return means, details

    def action_mean(self, obs: Tensors, state: Tensors) -> tuple[Tensor, Tensors]:
        state = {name: tensor.clone() for name, tensor in state.items()}
        means, _, recalled = self._step(obs, state)
        return means, state | recalled

    def _step(self, obs: Tensors, state: Tensors) -> tuple[Tensor, Tensors, Tensors]:
        """Change all of `state` in place but what it recalls, which is returned last."""
        inputs, choice = self.read(obs), None
        if self.router:
            # The average starts from zero, which scales all alike, and so changes no choice.
            kept = self.settings.router.smoothing
            state["routing"].mul_(kept).add_(self.route(inputs).softmax(-1), alpha=1 - kept)
            choice = Choice.top(state["routing"], self.settings.active)
        attends = [
            partial(layer.attention.step, steps=state["steps"], cache=cache)
            for layer, cache in zip(self.each_layer(), self._caches(state), strict=True)
        ]
        features = obs.recorded["features"] if isinstance(obs, Replayed) else self.blend(inputs)
        outputs, _ = self._transform(self.recall.extend(features, state), attends, choice)
        state["steps"].add_(1)
        means, velocity = self.recall.split(outputs)
        details = choice._asdict() if choice else {}
        return means, details, self.recall.after(state, obs, features, velocity)

    def unroll(self, obs: Tensors, state: Tensors, first: Tensor) -> tuple[Tensor, Losses]:
        """Return the means of whole segments, and the router's weighted losses."""
        recalled: dict[str, list[Tensor]] = {name: [] for name in self.recall.sizes}
        if recalled:  # It depends on the outputs, so it takes a pass step by step.
            with torch.no_grad():
                now = {name: tensor.clone() for name, tensor in state.items()}
                for time, starts in enumerate(first.unbind(1)):
                    self.clear_state(now, starts)
                    for name, values in recalled.items():
                        values.append(now[name].clone())
                    self.advance({name: part[:, time] for name, part in obs.items()}, now)
        stacked = {name: torch.stack(values, 1) for name, values in recalled.items()}
        outputs, losses = self._segments(obs, state, first, stacked)
        return self.recall.split(outputs)[0], losses

    def repeat(self, obs: Tensors, states: Tensors, labels: Tensors) -> tuple[Tensor, Losses]:
        first = torch.zeros_like(obs["reference"][..., 0], dtype=torch.bool)
        state = {name: part[:, 0] for name, part in states.items()}
        outputs, losses = self._segments(obs, state, first, states)
        means, velocity = self.recall.split(outputs)
        return means, losses | self.recall.losses(velocity, labels)

    def _segments(
        self, obs: Tensors, state: Tensors, first: Tensor, recalled: Tensors
    ) -> tuple[Tensor, Losses]:
        """Take one pass, in which a segment attends to the cache as it was when the segment began.
        So the whole window is in view, but no step outside the segment is computed again."""
        times = torch.arange(first.shape[1], device=first.device)
        steps = times - torch.where(first, times, -state["steps"]).cummax(1).values
        choice, losses = None, {}
        if self.routing_is_frozen and isinstance(obs, Replayed):
            features = obs.recorded["features"]
            choice = Choice(obs.recorded["experts"], obs.recorded["gates"]) if self.router else None
        else:
            features = self.blend(inputs := self.read(obs))
            if self.router:
                probabilities, router = self.route(inputs).softmax(-1), self.settings.router
                choice = self._smoothed_choice(probabilities, state["routing"], first)
                losses["consistency"] = router.consistency * consistency_loss(probabilities, first)
                losses["balance"] = router.balance * balance_loss(probabilities)
                if router.indecision:
                    undecided = indecision_loss(probabilities, self.settings.active)
                    losses["indecision"] = router.indecision * undecided
        outputs, _ = self(self.recall.extend(features, recalled), choice, steps, self.past(state))
        return outputs, losses

    def _smoothed_choice(self, probabilities: Tensor, average: Tensor, first: Tensor) -> Choice:
        kept, averages = self.settings.router.smoothing, []
        for now, starts in zip(probabilities.unbind(1), first.unbind(1), strict=True):
            average = kept * average * ~starts[:, None] + (1 - kept) * now
            averages.append(average)
        return Choice.top(torch.stack(averages, 1), self.settings.active)

    @torch.no_grad()
    def run_episodes(self, obs: Tensors) -> Tensor:
        """Return the actions of `step` for whole episodes [batch, time, ...], in one pass."""
        first = torch.zeros_like(obs["reference"][..., 0], dtype=torch.bool)
        actions: Tensor = self.action_range(self.unroll(obs, self.new_state(len(first)), first)[0])
        return actions

    def distillation_pass(
        self, batch: Tensors, temperature: float, usage: Tensor
    ) -> tuple[Tensor, Tensor, Losses]:
        """Replay segments with sampled experts. Return the means, the last hidden values, and the
        router's unweighted losses.

        `batch` holds "inputs" [batch, time, input_size], "steps" [batch, time], the "memory"
        [batch, layers, 2, ...] from `past`, and the first step's "clean" reference. `usage`
        [experts] is a moving average of each expert's share of the choices, which this updates.
        """
        inputs, choice, losses = self.read(self.split_parts(batch["inputs"])), None, {}
        if self.router:
            logits, active = self.route(inputs), self.settings.active
            choice, probabilities = Choice.sample(logits, active, temperature), logits.softmax(-1)
            # The clean reference is kept for each segment's first step, which spares a second pass.
            clean = self.route(Inputs(self.frame_normaliser(batch["clean"]), inputs.senses[:, 0]))
            # A batch holds few episodes, so use is measured over the last several batches.
            usage.lerp_(choice_shares(probabilities, active).cpu(), 1 - _USAGE_MEMORY)
            losses = {
                "adjacent": consistency_loss(probabilities, batch["steps"] == 0),
                "jittered": jensen_shannon(clean.softmax(-1), probabilities[:, 0]).mean(),
                "balance": balance_loss(probabilities, usage.to(logits, copy=True)),
                "indecision": indecision_loss(probabilities, active),
                "entropy": torch.special.entr(probabilities.detach()).sum(-1).mean(),
            }
        past = [Cache(*layer.unbind(1)) for layer in batch["memory"].unbind(1)]
        means, hidden = self(self.blend(inputs), choice, batch["steps"], past)
        return means, hidden, losses

    def count_weights(self) -> tuple[int, int]:
        """Count all its weights, and those of them that a step reads."""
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
    """Return [blends, frames]: bells over the frames, and each sharp frame less its own bell."""
    centres = torch.cat([torch.linspace(0, frames - 1, summaries), torch.tensor(sharp)])
    distances = (torch.arange(frames) - centres[:, None]) / _SUMMARY_FRAMES
    blends = (-0.5 * distances.square()).softmax(1)
    blends[summaries:] = torch.eye(frames)[list(sharp)] - blends[summaries:]
    return blends
