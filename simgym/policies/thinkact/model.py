"""The think/act policy's networks, as stages that its controller calls."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from simgym.errors import UserError
from simgym.policies.backbones import BACKBONE, TextBackbone
from simgym.policies.imitation import Batch
from simgym.policies.layers import Normaliser, select_inputs
from simgym.policies.losses import Losses
from simgym.policies.orders.networks import AXES, OrderNetworks, Stages, decoding
from simgym.policies.parts import action_vector
from simgym.policies.staged import Stage, StagedModel, read_parts
from simgym.policies.stateful import Tensors
from simgym.policies.vlm.backbone import VisionLanguageBackbone
from simgym.utils.spaces import Space, as_parts, input_name

from .act import Act, Location
from .augmentation import brief
from .backbone_hooks import BackboneHooks
from .control import PARTS, Controller
from .free_hooks import FreeHooks
from .hooks import ThinkActHooks
from .losses import chunk_loss, location_losses, reflex_losses, sight_losses, think_losses
from .pixels import tiles_of
from .plan import ARM_LABELS, NOTHING
from .reflex import Reflex
from .settings import CHUNK_STEPS, DRAFTS, ThinkActSettings
from .think import Sight, Survey, Think
from .vlm.networks import BackboneNetworks
from .wiring import MIN_SIDE, WIRING, Wiring

_AXES = {"keys": (3,), "values": (2,), "cache": (3,)} | AXES
_AXES |= dict.fromkeys(("instruction", "memory", "prior", "tokens"), (1,))


class ThinkActPolicy(StagedModel, Controller):
    """Thinks rarely, and acts in chunks."""

    Settings = ThinkActSettings
    settings: ThinkActSettings
    controller = "thinkact"
    horizon = CHUNK_STEPS
    imitation_hooks: type[ThinkActHooks] = ThinkActHooks
    keep_float = (
        *("act.ask", "act.measure", "think.patches.score", "think.read_off", "think.route"),
        "orders.reasoner",
    )

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        label_spec: dict[str, Any],
        settings: ThinkActSettings,
    ) -> None:
        if missing := [name for name in ARM_LABELS if name not in label_spec]:
            _, read = select_inputs(observation_space, None)
            has_words = "vocabulary" in label_spec.get("instruction", {})
            found = Wiring.find(read, action_vector(action_space, "thinkact"), has_words)
            label_spec, side = label_spec | {WIRING: found}, found["side"]
            if settings.think:
                raise UserError(
                    f"Think needs a task whose label_spec has {', '.join(missing)}, such as "
                    "simgym/ArmPick-v0. Give policy.think=false to learn from the actions alone."
                )
        else:
            parts = sorted(PARTS[settings.language])
            read = read_parts(observation_space, parts, "The thinkact policy", "env.obs=pixels")
            side = (read["image"].shape or (0,))[0]
        if side < MIN_SIDE:
            raise UserError(f"The thinkact policy needs an env.image_size of {MIN_SIDE} or more.")
        if settings.language != "grammar" and "steps" not in label_spec:
            raise UserError(
                f"policy.language={settings.language} needs the arm's built-in objects and bins. "
                "Give policy.language=grammar, or train arm-quick."
            )
        super().__init__(read, action_space, label_spec, settings)
        Controller.__init__(self, self.run_stage, label_spec, settings.model_dump())
        sizes = self.sizes
        self.normaliser = Normaliser(sizes.proprio)
        self.act = Act(sizes, side, settings)
        self.think: Sight | None = None
        self.orders: OrderNetworks | BackboneNetworks | None = None
        if settings.language != "grammar":
            self.think = Sight(sizes, side, settings)
            self.orders = self._new_orders(label_spec.get(BACKBONE, {}))
            if self.orders.backbone:
                self.label_spec = label_spec | {BACKBONE: self.orders.backbone.identity}
        elif settings.think:
            self.think = Think(sizes, side, settings)
        else:
            self.reflex = Reflex(sizes, side, settings.act_width // 2)

    def _new_orders(self, known: dict[str, Any]) -> OrderNetworks | BackboneNetworks:
        settings, spec = self.settings, self.label_spec
        if settings.language == "vlm":
            self.imitation_hooks = BackboneHooks
            return BackboneNetworks(spec, settings, VisionLanguageBackbone(known, settings))
        self.imitation_hooks, name = FreeHooks, settings.backbone
        encoder = TextBackbone(name, known, settings.backbone_layers) if name else None
        return OrderNetworks(spec, settings.think, DRAFTS, encoder)

    def fresh_parts(self, stored: Collection[str]) -> tuple[str, ...]:
        def lacks(part: str) -> bool:
            return not any(name.startswith(part) for name in stored)

        if self.settings.language != "vlm":
            return tuple(filter(lacks, ["orders.reader.borrow"]))
        names = (*stored, *self.state_dict()) if lacks("orders.backbone.") else ()
        of_orders = (name for name in names if name.startswith("orders."))
        return tuple(name for name in of_orders if not name.startswith("orders.reasoner."))

    @property
    def centre(self) -> Tensor:
        """Where the tool usually is, in metres."""
        return self.normaliser.mean[self.sizes.pose[:3]]

    @cached_property
    def stages(self) -> dict[str, Stage]:
        found: Stages = {
            "see": (self.act.see, "wrist_image", "cells view"),
            "check": (self._check_stage, "image cells view proprio plan", "features fit holding"),
            "act": (self._act_stage, "features noise", "chunk"),
        }
        speculation, seen = self._settings.speculative_decoding, "memory prior points"
        draft = speculation.draft_model_size if speculation.enabled else None
        if self.orders:
            found["read"] = self._look_stage, "image view proprio", f"{seen} sightings"
            found["plan"] = self._route_stage, f"token goal {seen} proprio", "plan confidence"
        if isinstance(self.orders, BackboneNetworks):
            found["cut"] = lambda *seen: (tiles_of(*seen),), "image points", "tiles"
            found |= self.orders.stages()
        elif self.orders:
            found |= self.orders.stages(self._settings.latent_reasoning, draft)
        elif isinstance(think := self.think, Think):
            found["read"] = self._read_stage, "image view proprio instruction", seen
            found["ponder"] = lambda *memory: (think.ponder(*memory),), "memory prior", "latents"
            found["plan"] = self._plan_stage, f"thought {seen} proprio", "plan confidence"
            found |= decoding("", think.decoder)
            found |= decoding("draft_", think.draft(draft)) if draft else {}
        else:
            found["guess"] = self._reflex_stage, "image view proprio instruction", "plan"
        return {k: Stage(run, a.split(), b.split(), _AXES) for k, (run, a, b) in found.items()}

    def example_inputs(self, stage: str, known: dict[str, Tensor]) -> dict[str, Tensor]:
        if self.wiring and "view" not in known:
            given = {k: known[input_name(k)].numpy() for k in as_parts(self.observation_space)}
            known |= {k: torch.from_numpy(v) for k, v in self.wiring.parts(given).items()}
        like = known["proprio"]
        made = {
            "plan": like.new_zeros(len(like), self.sizes.plan),
            "noise": like.new_zeros(len(like), CHUNK_STEPS, self.sizes.actions),
            "thought": like.new_zeros(len(like), self.settings.width),
            "tokens": like.new_zeros(len(like), 2).long(),
        }
        if self.orders:
            if isinstance(self.orders, BackboneNetworks) or self.orders.backbone:
                raise UserError("A policy that reads with a backbone cannot be exported. Serve it.")
            made |= dict.fromkeys(("token", "goal"), made["tokens"][:, 0])
            made |= self.orders.example_inputs(like)
        if stage.endswith("write"):
            made["cache"] = torch.nn.functional.pad(known["cache"], (0, 0, 0, 5))
        return known | made

    def update_statistics(self, obs: Tensors) -> None:
        """Set the statistics of `proprio`, unless the model has been trained before."""
        if not self.normaliser.count:
            self.normaliser.update(obs["proprio"])

    def compute_loss(self, batch: Batch[Tensor]) -> tuple[Tensor, Losses]:
        """Return the sum of all losses on a batch from `ThinkActHooks`, and each one to log."""
        if "plan" in batch.labels:
            losses, metrics = self._losses(batch.obs | batch.labels, batch.action, **batch.options)
        else:
            losses, metrics = {"act/chunk": self._unplanned_loss(batch)}, {}
        total = torch.stack(list(losses.values())).sum()
        return total, metrics | {f"loss/{name}": loss for name, loss in losses.items()}

    def _losses(
        self, batch: Tensors, chunks: Tensor, think_rows: int, text_rows: int
    ) -> tuple[Losses, Tensors]:
        image, proprio, words = batch["image"], batch["proprio"], batch.get("instruction")
        body, (cells, view) = self.normaliser(proprio), self.act.see(batch["wrist_image"])
        if think := self.think:
            some = {name: column[:think_rows] for name, column in batch.items()}
            summarizer = self.settings.visual_summarizer.model_copy(update={"enabled": True})
            inputs = some["image"], view[:think_rows], body[:think_rows], some.get("instruction")
            memory, prior, patches = think.read(*inputs, summarizer)
            survey = self._survey(memory, prior, patches.points, some["proprio"])
            losses, metrics = (
                think_losses(think, patches, survey, some, text_rows)
                if isinstance(think, Think)
                else sight_losses(think, patches, survey, some)
            )
        else:
            plan, heat = self.reflex(image, view, body, words, self.centre)
            losses, metrics = reflex_losses(plan, heat, self.reflex.centres, batch), {}
        given = brief(batch, self.sizes)
        location = self._locate(image, cells, view, proprio, given.plan)
        losses["act/chunk"] = chunk_loss(self.act, location.features, chunks, given.usable)
        return losses | location_losses(self.act, location, given, batch), metrics

    def _unplanned_loss(self, batch: Batch[Tensor]) -> Tensor:
        """With actions as the only labels, the plan is the model's own. A trained Think is left
        as it is, and so is all that it relies on."""
        image, proprio, chunks = batch.obs["image"], batch.obs["proprio"], batch.action
        with torch.set_grad_enabled(not self.think):
            cells, view = self.act.see(batch.obs["wrist_image"])
            if self.orders:
                plan = batch.options["own_plan"]
            elif isinstance(self.think, Think):
                words = batch.obs["instruction"]
                memory, prior, points = self._read_stage(image, view, proprio, words)
                thought = self.think.ponder(memory, prior)[:, -1]
                plan = self._plan_stage(thought, memory, prior, points, proprio)[0]
            else:
                plan = self._reflex_stage(image, view, proprio, batch.obs["instruction"])[0]
            features = self._locate(image, cells, view, proprio, plan).features
        return chunk_loss(self.act, features, chunks, torch.ones_like(chunks[:, 0, 0]))

    def _survey(self, memory: Tensor, prior: Tensor, points: Tensor, proprio: Tensor) -> Survey:
        body, tool = self.normaliser(proprio), proprio[:, self.sizes.pose[:3]]
        assert self.think
        return self.think.survey(memory, prior, points, body, tool, self.centre)

    def _locate(
        self, image: Tensor, cells: Tensor, view: Tensor, proprio: Tensor, plan: Tensor
    ) -> Location:
        body, pose = self.normaliser(proprio), proprio[:, self.sizes.pose]
        return self.act.locate(image, cells, view, body, pose, plan)

    def _check_stage(
        self, image: Tensor, cells: Tensor, view: Tensor, proprio: Tensor, plan: Tensor
    ) -> tuple[Tensor, ...]:
        location = self._locate(image, cells, view, proprio, plan)
        return location.features, location.fit.sigmoid(), location.holding.sigmoid()

    def _act_stage(self, features: Tensor, noise: Tensor) -> tuple[Tensor, ...]:
        return (self.act.chunk(features, noise),)

    def _reflex_stage(
        self, image: Tensor, view: Tensor, proprio: Tensor, instruction: Tensor
    ) -> tuple[Tensor, ...]:
        return (self.reflex(image, view, self.normaliser(proprio), instruction, self.centre)[0],)

    def _read_stage(
        self, image: Tensor, view: Tensor, proprio: Tensor, instruction: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        assert self.think
        body, summarizer = self.normaliser(proprio), self._settings.visual_summarizer
        memory, prior, patches = self.think.read(image, view, body, instruction, summarizer)
        return memory, prior, patches.points

    def _look_stage(self, image: Tensor, view: Tensor, proprio: Tensor) -> tuple[Tensor, ...]:
        assert self.think
        memory, prior, points = self._read_stage(image, view, proprio)
        survey, colours = (
            self._survey(memory, prior, points, proprio),
            self.label_spec["traits"]["colours"],
        )
        return memory, prior, points, self.think.sightings(survey, colours)

    def _plan_stage(
        self, thought: Tensor, memory: Tensor, prior: Tensor, points: Tensor, proprio: Tensor
    ) -> tuple[Tensor, ...]:
        assert isinstance(self.think, Think)
        return self.think.decide(thought, self._survey(memory, prior, points, proprio))

    def _route_stage(self, token: Tensor, goal: Tensor, *seen: Tensor) -> tuple[Tensor, ...]:
        assert self.think
        survey = self._survey(*seen)
        return self.think.conclude(survey.memory[:, NOTHING], survey, token[:, None], goal)[:2]
