"""Changes to a batch that keep the policy from learning a wording, or a shape from a colour."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from simgym.policies.thinkact.plan import SUMMARY

_SWAPPED_FILLERS, _RECOLOURED = 0.2, 0.8


def reword(batch: dict[str, Tensor], spec: Mapping[str, Any]) -> None:
    """Cut off the instructions' padding, and swap some filler words for others."""
    words = batch["instruction"]
    words = words[:, : max(2, int((words > 0).sum(1).max()))]
    fillers = words.new_tensor(spec["instruction"].get("fillers", [0]))
    chosen = (torch.rand(words.shape) < _SWAPPED_FILLERS).to(words.device)
    others = fillers[torch.randint(len(fillers), words.shape)]
    batch["instruction"] = torch.where(chosen & torch.isin(words, fillers), others, words)


def recolour(batch: dict[str, Tensor], spec: Mapping[str, Any], spared: int) -> None:
    """Turn the hues of rows whose instruction names no colour, but for the first `spared`.

    Their labels lose their colours, and the new column "known" masks the traits that still hold.
    """
    words, colours = batch["instruction"], spec["traits"].get("colours", 0)
    named = torch.isin(words, words.new_tensor(spec["instruction"].get("colours", []))).any(1)
    chosen = ~named & (torch.rand(len(words)) < _RECOLOURED * bool(colours)).to(words.device)
    chosen[:spared] = False
    turns = _hue_turns(int(chosen.sum())).to(words.device)[:, None]
    for name in ("image", "wrist_image"):
        batch[name][chosen] = (batch[name][chosen].float() @ turns).clamp_(0, 255).byte()
    batch["known"] = torch.ones_like(batch["traits"][:, :1])
    for name, start in (
        ("known", 0),
        ("traits", 0),
        ("plan", SUMMARY.start),
        ("older_plan", SUMMARY.start),
    ):
        batch[name][chosen, ..., start : start + colours] = 0


def _hue_turns(count: int) -> Tensor:
    """Matrices [count, 3, 3] that turn colours about the grey axis, and vary their strength."""
    angle, chroma, gain = torch.rand(3, count, 1, 1)
    grey, eye = torch.full((3, 3), 1 / 3), torch.eye(3)
    across = (eye.roll(1, 0) - eye.roll(1, 1)) / math.sqrt(3)
    turn = (math.tau * angle).cos() * (eye - grey) + (math.tau * angle).sin() * across
    turns: Tensor = (0.75 + 0.5 * gain) * grey + (0.7 + 0.6 * chroma) * turn
    return turns
