"""The plans that Act is trained on: the expert's, made as old and as wrong as Think's can be."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from simgym.policies.thinkact.plan import (
    PIXEL,
    PLACE,
    SUMMARY,
    TARGET,
    VELOCITIES,
    WAYPOINTS,
    Sizes,
    aged,
    waypoints_of,
)
from simgym.utils.arrays import Array

_MEAN_AGE = 12
"""In steps."""
_MOVED, _ELSEWHERE = 0.03, 0.02
"""In metres, how far a target may be from a plan that holds, and its place."""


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
    """For each of `rows`, an earlier plan of its episode. "age" counts the frames before one."""
    lags = torch.empty(len(rows)).exponential_(1 / _MEAN_AGE).long().numpy()
    lags = np.minimum(lags, frames["age"][rows])
    plans: Array = aged(frames["plan"][rows - lags], (lags * control_dt).astype(np.float32))
    return plans


class Briefing(NamedTuple):
    plan: Tensor
    fits: Tensor
    """Whether its target is the expert's, and is where the plan has it."""
    usable: Tensor
    """Whether the expert's chunk carries it out."""


def brief(batch: Mapping[str, Tensor], sizes: Sizes) -> Briefing:
    true, plan, held = batch["plan"], batch["older_plan"].clone(), batch["held"]
    other, kind = true.roll(1, 0), slice(SUMMARY.start, SUMMARY.start + sizes.fixed_traits)

    def chance(share: float) -> Tensor:
        return torch.rand(len(plan)).to(plan.device) < share

    def judge() -> tuple[Tensor, Tensor]:
        gaps = (waypoints_of(plan) - waypoints_of(true)).norm(dim=2)
        there = held | (gaps[:, TARGET] < _MOVED)
        fits = there & (plan[:, kind] == true[:, kind]).all(1)
        return fits, fits & (gaps[:, PLACE] < _ELSEWHERE)

    renewed = ~judge()[1] & chance(0.8)
    plan[renewed] = true[renewed]
    # Targets seldom move by themselves, so the check is also shown plans with another's target.
    misled = chance(0.08) & ~held
    for part in (slice(0, 3 * (TARGET + 2)), PIXEL):
        plan[misled, part] = other[misled, part]
    fits, usable = judge()
    # Act is to go on where Think has mistaken a thing's kind, while the check is to notice.
    mistaken = chance(0.06) & plan[:, SUMMARY].any(1) & other[:, SUMMARY].any(1)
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
