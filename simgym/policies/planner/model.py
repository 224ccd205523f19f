"""The planner's networks, as stages that its controller calls."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from simgym.errors import UserError
from simgym.policies.backbones import BACKBONE
from simgym.policies.imitation import Batch
from simgym.policies.losses import Losses
from simgym.policies.staged import Stage, StagedModel, read_parts
from simgym.policies.vlm.backbone import VisionLanguageBackbone
from simgym.utils.spaces import Space, shapes

from .answer import EXPLANATION, Layout
from .backbone_writer import BackboneWriter
from .bridge import STEPS
from .control import Controller, parts_read
from .encoder import Encoder, Predictions
from .hooks import PlannerHooks
from .losses import encoder_loss, writer_loss
from .settings import PlannerSettings
from .writer import Writer


class PlannerPolicy(StagedModel, Controller):
    """Says what it sees, why, what it will do and where it will go."""

    Settings = PlannerSettings
    settings: PlannerSettings
    controller = "planner"
    horizon = STEPS
    imitation_hooks = PlannerHooks
    keep_float = (
        "encoder.body",
        "encoder.heads",
        "encoder.route",
        "encoder.intents",
        "writer.embed",
        "writer.head",
    )

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        label_spec: dict[str, Any],
        settings: PlannerSettings,
    ) -> None:
        layout = Layout(label_spec)
        parts = parts_read(settings, layout.has_route)
        read = read_parts(observation_space, parts, "The planner", "env.obs=camera")
        if action_space.shape != (2 * layout.points,):
            raise UserError("The planner's actions are waypoints. Use env.action=trajectory.")
        super().__init__(read, action_space, label_spec, settings)
        Controller.__init__(self, self.run_stage, label_spec, settings.model_dump())
        self.encoder = Encoder(shapes(read), label_spec, settings)
        self.writer = self.new_writer()

    def new_writer(self) -> Writer:
        """Build an untrained transformer."""
        sizes = self.layout, sum(self.encoder.sizes[:4]), self.settings
        if not self.settings.backbone:
            return Writer(*sizes)
        backbone = VisionLanguageBackbone(self.label_spec.get(BACKBONE, {}), self.settings)
        self.label_spec = self.label_spec | {BACKBONE: backbone.identity}
        return BackboneWriter(*sizes, backbone)

    def fresh_parts(self, stored: Collection[str]) -> tuple[str, ...]:
        had_backbone = any(name.startswith("writer.backbone.") for name in stored)
        return ("writer.",) * (had_backbone != bool(self.settings.backbone))

    @cached_property
    def stages(self) -> dict[str, Stage]:
        axes = {"before": (1,), "context": (1,), "cache": (3,), "bias": (1,)}
        return {
            "encode": Stage(self._encode_stage, list(self.parts), ["features"], {}),
            "regress": Stage(self._regress_stage, ["features"], ["tokens", "accelerations"], {}),
            "brief": Stage(
                self._brief_stage, ["features", *self.prompted], ["context", "cache"], {}
            ),
            "write": Stage(self._write_stage, list(axes), ["logits", "added"], axes),
        }

    def example_inputs(self, stage: str, known: dict[str, Tensor]) -> dict[str, Tensor]:
        if self.settings.backbone:
            raise UserError("A policy that writes with a backbone cannot be exported. Serve it.")
        if stage != "write":
            return known
        context, cache = known["context"][:, :7], known["cache"]
        return {
            "before": torch.zeros_like(context[..., 0]).long(),
            "context": context,
            "cache": torch.nn.functional.pad(cache, (0, 0, 0, 5)),
            "bias": context.new_zeros(7, 12),
        }

    def compute_loss(self, batch: Batch[Tensor]) -> tuple[Tensor, Losses]:
        """Return the encoder's loss on a batch from `PlannerHooks`, and its terms to log. A batch
        with options gives the transformer's."""
        if not batch.options:
            return encoder_loss(self.encoder, batch.obs, batch.labels)
        with torch.no_grad():  # the transformer's gradient does not reach the encoder
            heads = self._heads(features := batch.labels["features"])
        context = self.writer.brief(features, *heads)
        prompt = self.writer.prompt(features, *batch.obs.values())
        return writer_loss(self.writer, context, prompt, batch.labels, **batch.options)

    def _heads(self, features: Tensor) -> tuple[Predictions, Tensor | None]:
        intents = self.encoder.intents
        return self.encoder.predict(features), intents(features) if intents else None

    def _encode_stage(self, *parts: Tensor) -> tuple[Tensor, ...]:
        return (self.encoder(dict(zip(self.parts, parts, strict=True)))[0],)

    def _regress_stage(self, features: Tensor) -> tuple[Tensor, ...]:
        """An answer's tokens, with no explanation and no trajectory, and the accelerations."""
        flags, _, along, across, accelerations, _ = self.encoder.predict(features)
        layout, flags = self.layout, (flags > 0).long()
        silence = flags.new_zeros(flags.shape[0], len(layout.slots[EXPLANATION]))
        behaviours = along.argmax(1, keepdim=True), across.argmax(1, keepdim=True)
        chosen = torch.cat([flags, silence, *behaviours], 1)
        places = flags.new_tensor(layout.values[: chosen.shape[1]].tolist()).expand_as(chosen)
        tokens = flags.new_tensor(layout.first.tolist()).expand(flags.shape[0], -1)
        return tokens.scatter_add(1, places, chosen), accelerations.unflatten(1, (-1, 2))

    def _brief_stage(self, features: Tensor, *images: Tensor) -> tuple[Tensor, ...]:
        context = self.writer.brief(features, *self._heads(features))
        return context, torch.stack(self.writer.prompt(features, *images), 1)

    def _write_stage(
        self, before: Tensor, context: Tensor, cache: Tensor, bias: Tensor
    ) -> tuple[Tensor, ...]:
        states, added = self.writer(before, context, cache.unbind(1), bias)
        return self.writer.logits(states, context, decoding=True), torch.stack(added, 1)
