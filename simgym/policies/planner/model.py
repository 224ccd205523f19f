"""The planner's networks, as stages that its controller calls."""

from functools import cached_property
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor

from simgym.errors import UserError
from simgym.policies.staged import Stage, StagedModel
from simgym.utils.spaces import Space, shapes

from .answer import EXPLANATION, Layout
from .control import Controller, parts_read
from .encoder import Encoder
from .settings import PlannerSettings
from .writer import Writer


class PlannerPolicy(StagedModel, Controller):
    """Says what it sees, why, what it will do and where it will go."""

    Settings = PlannerSettings
    settings: PlannerSettings
    controller = "planner"
    keep_float = ("encoder.body", "encoder.heads", "writer.embed", "writer.head")

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        label_spec: dict[str, Any],
        settings: PlannerSettings,
    ) -> None:
        layout, parts = Layout(label_spec), parts_read(settings.vision)
        if missing := [name for name in parts if name not in shapes(observation_space)]:
            raise UserError(f"The planner reads {', '.join(missing)}. Use env.obs=camera.")
        if action_space.shape != (2 * layout.points,):
            raise UserError("The planner's actions are waypoints. Use env.action=trajectory.")
        assert isinstance(observation_space, gym.spaces.Dict)
        read = gym.spaces.Dict([(name, observation_space[name]) for name in parts])
        super().__init__(read, action_space, label_spec, settings)
        Controller.__init__(self, self.run_stage, label_spec, settings.model_dump())
        self.encoder = Encoder(shapes(read), label_spec, settings)
        self.writer = self.new_writer()

    def new_writer(self) -> Writer:
        return Writer(self.layout, sum(self.encoder.sizes[:4]), self.settings)

    @cached_property
    def stages(self) -> dict[str, Stage]:
        axes = {"before": (1,), "context": (1,), "cache": (3,), "bias": (1,)}
        return {
            "encode": Stage(self._encode_stage, list(self.parts), ["features"], {}),
            "regress": Stage(self._regress_stage, ["features"], ["tokens", "accelerations"], {}),
            "brief": Stage(self._brief_stage, ["features"], ["context", "cache"], {}),
            "write": Stage(self._write_stage, list(axes), ["logits", "added"], axes),
        }

    def example_inputs(self, stage: str, known: dict[str, Tensor]) -> dict[str, Tensor]:
        if stage != "write":
            return known
        context, cache = known["context"][:, :7], known["cache"]
        return {
            "before": torch.zeros_like(context[..., 0]).long(),
            "context": context,
            "cache": torch.nn.functional.pad(cache, (0, 0, 0, 5)),
            "bias": context.new_zeros(7, 12),
        }

    def brief(self, features: Tensor) -> Tensor:
        """The transformer's context. No gradient goes from it to the encoder."""
        with torch.no_grad():
            guesses = self.encoder.guess(features)
        return self.writer.brief(features.detach(), guesses)

    def _encode_stage(self, *parts: Tensor) -> tuple[Tensor, ...]:
        return (self.encoder(*parts)[0],)

    def _regress_stage(self, features: Tensor) -> tuple[Tensor, ...]:
        """An answer's tokens, with no explanation and no trajectory, and the accelerations."""
        flags, _, along, across, accelerations, _ = self.encoder.guess(features)
        layout, flags = self.layout, (flags > 0).long()
        silence = flags.new_zeros(flags.shape[0], len(layout.slots[EXPLANATION]))
        behaviours = along.argmax(1, keepdim=True), across.argmax(1, keepdim=True)
        chosen = torch.cat([flags, silence, *behaviours], 1)
        places = flags.new_tensor(layout.values[: chosen.shape[1]].tolist()).expand_as(chosen)
        tokens = flags.new_tensor(layout.first.tolist()).expand(flags.shape[0], -1)
        return tokens.scatter_add(1, places, chosen), accelerations.unflatten(1, (-1, 2))

    def _brief_stage(self, features: Tensor) -> tuple[Tensor, ...]:
        context = self.writer.brief(features, self.encoder.guess(features))
        return context, features.new_zeros(features.shape[0], *self.writer.cache_shape)

    def _write_stage(
        self, before: Tensor, context: Tensor, cache: Tensor, bias: Tensor
    ) -> tuple[Tensor, ...]:
        states, added = self.writer(before, context, cache.unbind(1), bias)
        return self.writer.logits(states, context), torch.stack(added, 1)
