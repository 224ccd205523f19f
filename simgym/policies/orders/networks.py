"""The networks of free language, and their stages."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from simgym.policies.backbones import TextBackbone
from simgym.policies.decoder import Decoder, remember_stage, write_stage
from simgym.utils.text import text_of

from .cues import CUE
from .notation import GOALS, SLOTS, Notation, kinds_of
from .pieces import PIECES, plain, spans
from .reader import Reader
from .reasoners import Direct, Latent
from .writer import Writer

Stages = dict[str, tuple[Callable[..., tuple[Tensor, ...]], str, str]]
"""By name, each stage's function and the names of its inputs and outputs."""
AXES: dict[str, tuple[int, ...]]
AXES = dict.fromkeys(("pieces", "scene", "latents", "steps", "cues", "surveyed"), (1,))
AXES["pairs"] = (1, 2)


class OrderNetworks(nn.Module):
    """A reader, and with `think` a reasoner in latents and one in text, or else a direct one."""

    def __init__(
        self,
        label_spec: Mapping[str, Any],
        think: bool,
        drafts: Mapping[str, tuple[float, int]],
        backbone: TextBackbone | None,
    ) -> None:
        super().__init__()
        self.notation = notation = Notation(label_spec["steps"])
        self.bins, self.backbone = notation.facts - GOALS.start, backbone
        self.kinds = kinds_of(label_spec["traits"])
        self.values, tokens = self.kinds[1].stop + self.bins, len(notation.words)
        self.reader = Reader(tokens, backbone.width if backbone else 0)
        self.reasoner = (Latent if think else Direct)(self.values, notation.facts, tokens)
        self.writer = Writer(self.values, notation, drafts) if think else None

    def stages(self, in_latents: bool, draft: str | None) -> Stages:
        """Return the stages that reason `in_latents`, or else in text with any `draft`."""
        found: Stages = {
            "hear": (self._hear, "pieces" + " text" * bool(self.backbone), "memory prior")
        }
        found |= decoding("parse_", self.reader.decoder)
        if not self.writer:
            return found | {"answer": (partial(_reason, self.reasoner), "scene steps", "latents")}
        if in_latents:
            return found | stepping(self.reasoner)
        found |= _writing("", self.writer.decoder)
        return found | (_writing("draft_", self.writer.drafts[draft]) if draft else {})

    def example_inputs(self, like: Tensor) -> dict[str, Tensor]:
        """Return inputs for the stages, with as many rows as `like`."""
        rows, objects = len(like), 4
        return {
            "pieces": like.new_ones(rows, 5, PIECES).long(),
            "scene": like.new_ones(rows, objects, self.values),
            "latents": like.new_ones(rows, objects, self.notation.facts),
            "steps": like.new_ones(rows, 6).long(),
            "slots": like.new_ones(rows, SLOTS, self.values),
            "cues": like.new_ones(rows, 2, CUE).long(),
            "step": like.new_ones(rows).long(),
        }

    def lent(self, texts: list[str]) -> Tensor | None:
        """Return the backbone's features [texts, words, width] of `plain` texts, or `None`."""
        return self.backbone(texts, list(map(spans, texts))) if self.backbone else None

    def _hear(self, pieces: Tensor, text: Tensor | None = None) -> tuple[Tensor, ...]:
        texts = [] if text is None else [plain(text_of(row)) for row in text.cpu().numpy()]
        heard: tuple[Tensor, ...] = self.reader(pieces, self.lent(texts))
        return heard


def _reason(reasoner: nn.Module, *inputs: Tensor) -> tuple[Tensor, ...]:
    return (torch.sigmoid(reasoner(*inputs)),)


def stepping(reasoner: nn.Module) -> Stages:
    """Return the two stages by which a `Latent` reasoner takes an order's steps."""
    return {
        "survey": (Latent.survey, "scene", "surveyed pairs"),
        "step": (partial(_reason, reasoner), "latents surveyed pairs step", "latents"),
    }


def _writing(prefix: str, decoder: Any) -> Stages:
    """Return the two stages by which `cues.cued_reader` drives a `PointingDecoder`."""
    known = "slot_keys slot_values absent loose objects gaps cache"
    return {
        f"{prefix}remember": (decoder.remember, "slots", known),
        f"{prefix}write": (decoder, f"cues {known}", "logits states cache"),
    }


def decoding(prefix: str, decoder: Decoder) -> Stages:
    """Return the two stages by which `speculation.staged_reader` drives `decoder`."""
    return {
        f"{prefix}remember": (
            lambda memory: remember_stage(decoder, memory),
            "memory",
            "keys values cache",
        ),
        f"{prefix}write": (
            lambda *inputs: write_stage(decoder, *inputs),
            "tokens keys values prior cache",
            "logits states cache",
        ),
    }
