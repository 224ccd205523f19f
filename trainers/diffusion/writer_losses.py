"""The transformer's joint loss: masked diffusion within blocks, and the next token."""

import torch
from torch import Tensor
from torch.nn import functional as F

from simgym.policies.planner.answer import MASK, SECTIONS, Layout
from simgym.policies.planner.model import PlannerPolicy

from .settings import NoiseSchedules, SectionWeights

_LEAST_NOISE = 0.001
_BARE_SHARE = 0.2
"""Of the answers, whose scaffold is masked too, as the decoders that do not know it see it."""


def draw_masks(layout: Layout, schedules: NoiseSchedules, batch: int) -> Tensor:
    """[batch, length]: the places that a noisy copy hides."""
    shapes = torch.tensor([getattr(schedules, name) for name in SECTIONS])
    shares = torch.distributions.Beta(*shapes.T).sample((batch,))
    chances = (_LEAST_NOISE + (1 - _LEAST_NOISE) * shares)[:, layout.sections]
    maskable = torch.from_numpy(~layout.scaffold) | (torch.rand(batch, 1) < _BARE_SHARE)
    return (torch.rand_like(chances) < chances) & maskable


def both_logits(
    model: PlannerPolicy, features: Tensor, tokens: Tensor, masked: Tensor, whole: bool = False
) -> tuple[Tensor, Tensor]:
    """Of the values: by the noisy copy, and by the clean one, which is causal.

    A noisy block attends to itself and to the clean blocks before it. With `whole` it attends to
    the noisy ones before it, as in `full_diffusion`.
    """
    layout, writer, context = model.layout, model.writer, model.brief(features)
    causal, blockwise = context.new_tensor(layout.causal), context.new_tensor(layout.blockwise)
    clean, cache = writer(_shifted(tokens), context, (), causal)
    if whole:
        cache, bias = [], blockwise
    else:
        own = blockwise + blockwise.T
        bias = torch.cat([blockwise + (own == 0) * causal.min(), own], 1)
    noisy, _ = writer(_shifted(tokens.masked_fill(masked, MASK)), context, cache, bias)
    values = torch.from_numpy(layout.values).to(tokens.device)
    context = context.index_select(1, values)
    noisy, clean = (writer.logits(one.index_select(1, values), context) for one in (noisy, clean))
    return noisy, clean


def section_losses(
    model: PlannerPolicy, features: Tensor, tokens: Tensor, masked: Tensor, whole: bool
) -> tuple[Tensor, Tensor]:
    """Each section's cross-entropy over its masked values, and over all as next tokens. Both are
    divided by the answer's number of values."""
    layout, values = model.layout, model.layout.values
    truth = (tokens - tokens.new_tensor(layout.first))[:, values]
    noisy, clean = (
        F.cross_entropy(logits.flatten(0, 1), truth.flatten(), reduction="none").view_as(truth)
        for logits in both_logits(model, features, tokens, masked, whole)
    )
    sections = F.one_hot(tokens.new_tensor(layout.sections[values])) / len(values)
    return (noisy * masked[:, values]).mean(0) @ sections, clean.mean(0) @ sections


def joint_loss(diffusion: Tensor, next_token: Tensor, weights: SectionWeights) -> Tensor:
    scale = diffusion.new_tensor([getattr(weights, name) for name in SECTIONS])
    return (scale * diffusion + next_token).sum()


def _shifted(tokens: Tensor) -> Tensor:
    return F.pad(tokens[:, :-1], (1, 0), value=MASK)
