"""Changes to the training frames: plans as old and as wrong as Think's can be, and other wordings
and colours, so that the policy learns neither a wording nor a shape from a colour."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from simgym.policies.stateful import Tensors
from simgym.utils.arrays import Array

from .plan import PIXEL, PLACE, SUMMARY, TARGET, VELOCITIES, WAYPOINTS, Sizes, aged, waypoints_of

_MEAN_AGE = 12
"""In steps."""
_MOVED, _ELSEWHERE = 0.03, 0.02
"""In metres, how far a target may be from a plan that holds, and its place."""
_SWAPPED_FILLERS, _RECOLOURED, _RECOLOURED_UNREAD = 0.2, 0.8, 0.4


def add_plans(frames: dict[str, Array], sizes: Sizes) -> None:
    """Give flat `frames` the column "plan", from their labels."""
    rows, focus = np.arange(len(frames["focus"])), frames["focus"]
    something, loose = (focus >= 0)[:, None], ((focus >= 0) & ~frames["held"])[:, None]
    goal = np.eye(sizes.goals)[frames["goals"][rows, focus]]
    parts = (
        frames["waypoints"].reshape(len(rows), -1),
        frames["image_things"][rows, focus] * loose,
        frames["drift"].reshape(len(rows), -1),
        frames["image_drift"],
        frames["traits"][rows, focus] * something,
        goal * something,
    )
    frames["plan"] = np.hstack(parts, dtype=np.float32)


def older_plans(frames: Mapping[str, Array], rows: Array, control_dt: float) -> Array:
    """Return an earlier plan of the same episode for each of `rows`, moved on to the present."""
    lags = torch.empty(len(rows)).exponential_(1 / _MEAN_AGE).long().numpy()
    lags = np.minimum(lags, frames["age"][rows])
    plans: Array = aged(frames["plan"][rows - lags], (lags * control_dt).astype(np.float32))
    return plans


class Briefing(NamedTuple):
    """The plans that Act is trained on."""

    plan: Tensor
    fits: Tensor
    """Whether its target is the expert's, and is where the plan has it."""
    usable: Tensor
    """Whether the expert's chunk carries it out."""


def brief(batch: Tensors, sizes: Sizes) -> Briefing:
    """Make the older plans noisy, and some of them wrong."""
    true, plan, held = batch["plan"], batch["older_plan"].clone(), batch["held"]
    other, kind = true.roll(1, 0), slice(SUMMARY.start, SUMMARY.start + sizes.fixed_traits)

    def draw(probability: float) -> Tensor:
        return torch.rand(len(plan)).to(plan.device) < probability

    def compare() -> tuple[Tensor, Tensor]:
        gaps = (waypoints_of(plan) - waypoints_of(true)).norm(dim=2)
        there = held | (gaps[:, TARGET] < _MOVED)
        fits = there & (plan[:, kind] == true[:, kind]).all(1)
        return fits, fits & (gaps[:, PLACE] < _ELSEWHERE)

    renewed = ~compare()[1] & draw(0.8)
    plan[renewed] = true[renewed]
    # Targets seldom move by themselves, so the check is also shown plans with another's target.
    misled = draw(0.08) & ~held
    for part in (slice(0, 3 * (TARGET + 2)), PIXEL):
        plan[misled, part] = other[misled, part]
    fits, usable = compare()
    # Act is to go on where Think has mistaken an entity's kind, while the check is to notice.
    mistaken = draw(0.06) & plan[:, SUMMARY].any(1) & other[:, SUMMARY].any(1)
    blend = torch.rand(len(plan), 1).to(plan.device)
    wrong = mistaken & (blend[:, 0] > 0.5) & (plan[:, kind] != other[:, kind]).any(1)
    plan[:, kind] += mistaken[:, None] * blend * (other[:, kind] - plan[:, kind])
    return Briefing(_blurred(plan), fits & ~wrong, usable)


def _blurred(plan: Tensor) -> Tensor:
    """Act can correct a target by looking, but must take a place as it is given."""

    def noise(*shape: int) -> Tensor:
        return torch.randn(len(plan), *shape).to(plan.device)

    miss = (
        0.008 * (0.9 * noise(1, 1)).exp().clamp(max=5) * noise(1, 3) * plan.new_tensor([1, 1, 0.3])
    )
    deviations = plan.new_tensor(
        [[0.01, 0.01, 0.01], [0.001] * 3, [0.01, 0.01, 0.003]] + [[0.003] * 3] * 2
    )
    errors = deviations * noise(*deviations.shape)
    errors[:, : TARGET + 2, :2] += miss[..., :2]
    errors[:, TARGET, 2] += miss[:, 0, 2]
    plan[:, WAYPOINTS] += errors.flatten(1)
    plan[:, PIXEL] += 0.012 * noise(2)
    plan[:, VELOCITIES] = 0
    summary = plan[:, SUMMARY]
    summary += 0.06 * noise(summary.shape[1]) * summary.any(1, keepdim=True)
    summary.clamp_(0, 1)
    return plan


def reword(obs: Tensors, spec: Mapping[str, Any]) -> None:
    """Cut off the instructions' padding, and swap some filler words for others."""
    words = obs["instruction"]
    words = words[:, : max(2, int((words > 0).sum(1).max()))]
    fillers = words.new_tensor(spec.get("instruction", {}).get("fillers", [0]))
    chosen = (torch.rand(words.shape) < _SWAPPED_FILLERS).to(words.device)
    others = fillers[torch.randint(len(fillers), words.shape)]
    obs["instruction"] = torch.where(chosen & torch.isin(words, fillers), others, words)


def recolour(obs: Tensors, labels: Tensors, spec: Mapping[str, Any], spared: int) -> None:
    """Rotate the hues of rows whose instruction names no colour, but for the first `spared`.

    Their labels lose their colours, and the new column "known" masks the traits that still hold.
    """
    colours, device = spec["traits"].get("colours", 0), obs["image"].device
    draws = torch.rand(len(obs["image"])).to(device)
    if (words := obs.get("instruction")) is None:
        chosen = draws < _RECOLOURED_UNREAD * bool(colours)
    else:
        named = torch.isin(words, words.new_tensor(spec["instruction"].get("colours", []))).any(1)
        chosen = ~named & (draws < _RECOLOURED * bool(colours))
    chosen[:spared] = False
    rotations = _hue_rotations(int(chosen.sum())).to(device)
    for name in ("image", "wrist_image"):
        for row, rotation in zip(chosen.nonzero()[:, 0].tolist(), rotations, strict=True):
            obs[name][row] = (obs[name][row].float() @ rotation).clamp_(0, 255)
    labels["known"] = torch.ones_like(labels["traits"][:, :1])
    for name in ("known", "traits"):
        labels[name][chosen, :, :colours] = 0
    for name in ("plan", "older_plan"):
        labels[name][chosen, SUMMARY.start : SUMMARY.start + colours] = 0


def _hue_rotations(count: int) -> Tensor:
    """Return matrices [count, 3, 3] that rotate colours about the grey axis and scale them."""
    angle, chroma, gain = torch.rand(3, count, 1, 1)
    grey, eye = torch.full((3, 3), 1 / 3), torch.eye(3)
    across = (eye.roll(1, 0) - eye.roll(1, 1)) / math.sqrt(3)
    rotation = (math.tau * angle).cos() * (eye - grey) + (math.tau * angle).sin() * across
    rotations: Tensor = (0.75 + 0.5 * gain) * grey + (0.7 + 0.6 * chroma) * rotation
    return rotations
