"""The planner's losses.

The encoder learns from its regression heads, and from where entities are in the image. The
transformer learns by masked diffusion within blocks, and by predicting the next token.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from simgym.policies.losses import Losses, binary_cross_entropy
from simgym.policies.stateful import Tensors

from . import coordinates
from .answer import BEHAVIOURS, MASK, SECTIONS, Layout
from .encoder import Encoder, Predictions
from .settings import NoiseSchedules, SectionWeights
from .vision import CELL, MEASURES, PATCH, Spots, VisionEncoder
from .writer import Writer

_WEIGHTS = {
    "path": 0.7,
    "intended_path": 0.7,
    "alternative_path": 0.15,
    "flags": 2.0,
    "words": 0.08,
    "behaviour": 0.3,
    "road": 0.2,
    "spots": 1.2,
    "measures": 2.0,
}
"""With less on the spots, the path's noisy gradient keeps small entities from being learned."""
_AXES = (1.0, 2.0)
"""An error across the road counts double."""
_USUAL_DISTANCE, _USUAL_SPEED = 25.0, 8.0
_LEAST_NOISE = 0.001
_BARE_SHARE = 0.2
"""The share of answers whose scaffold is masked too, for the decoders that are not given it."""


def encoder_loss(encoder: Encoder, obs: Tensors, labels: Tensors) -> tuple[Tensor, Losses]:
    """Return the weighted sum of the encoder's losses, and each one's mean."""
    features, spots = encoder(obs, rough=True)
    losses = head_losses(encoder.predict(features), labels)
    if encoder.intents:
        losses |= _intent_losses(encoder.intents(features, labels["pairs"]), labels)
    if spots and "sightings" in labels and "traits" in labels:
        losses |= spot_losses(spots, encoder.sight, obs | labels)
    total = torch.stack([_WEIGHTS[name] * loss.mean() for name, loss in losses.items()]).sum()
    return total, {f"encoder_loss/{name}": loss.mean() for name, loss in losses.items()}


def _path_loss(accelerations: Tensor, velocity: Tensor, truth: Tensor) -> Tensor:
    """The waypoints' distances. The near ones, which the car follows, count the most."""
    points = truth.shape[1]
    seconds = torch.arange(1, points + 1, device=truth.device)
    moves = truth.new_tensor(coordinates.effects(points))
    waypoints = seconds[:, None] * velocity[:, None] + moves @ accelerations.unflatten(1, (-1, 2))
    errors: Tensor = (waypoints - truth) * truth.new_tensor(_AXES)
    return errors.square().add(4e-4).sqrt().sum(2) @ (5 / seconds**2 + 0.1)


def _intent_losses(accelerations: Tensor, batch: Tensors) -> Losses:
    """`accelerations` [batch, 2, ...] are for the expert's behaviours, and for made-up ones."""
    intended, other = accelerations.unbind(1)
    made_up = _path_loss(other, batch["velocity"], batch["alternative"])
    return {
        "intended_path": _path_loss(intended, batch["velocity"], batch["trajectory"]),
        "alternative_path": made_up * batch["has_alternative"],
    }


def head_losses(heads: Predictions, batch: Tensors) -> Losses:
    """Return the losses [batch] of the regression heads."""
    said = torch.zeros_like(heads.words).scatter_(1, batch["explanation"], 1.0)
    losses = {
        "path": _path_loss(heads.accelerations, batch["velocity"], batch["trajectory"]),
        "flags": binary_cross_entropy(heads.critical_objects, batch["critical_objects"]).sum(1),
        "words": binary_cross_entropy(heads.words, said).sum(1),
        "behaviour": torch.stack(
            [F.cross_entropy(getattr(heads, n), batch[n], reduction="none") for n in BEHAVIOURS]
        ).sum(0),
    }
    if "road" in batch:
        errors = F.smooth_l1_loss(heads.road, batch["road"], reduction="none", beta=0.1)
        losses["road"] = errors.sum(1)
    return losses


def spot_losses(spots: Spots, vision: VisionEncoder, batch: Tensors) -> Losses:
    """Return the cells' losses [batch]. A visible entity belongs to the nearest cell."""
    (rows, columns), (height, width) = vision.grid, batch["image"].shape[1:3]
    across, down, distance, *velocity = batch["sightings"].unbind(2)
    row = ((down * height / vision.frames + PATCH / 2) / CELL).long().clamp(0, rows - 1)
    column = ((across * width + PATCH / 2) / CELL).long().clamp(0, columns - 1)
    cell, traits = (row * columns + column)[..., None], batch["traits"].float()
    truth = torch.zeros_like(spots.traits).scatter_add_(1, cell.expand_as(traits), traits)

    nearness = 2 * (distance.clamp(min=1) / _USUAL_DISTANCE).log()
    measures = torch.stack([nearness, *(axis / _USUAL_SPEED for axis in velocity)], 2)
    predicted = spots.values.gather(1, cell.expand(-1, -1, MEASURES))
    errors = F.smooth_l1_loss(predicted, measures, reduction="none", beta=0.05).sum(2)
    seen = distance > 0
    return {
        "spots": binary_cross_entropy(spots.traits, truth.clamp_(max=1)).flatten(1).sum(1),
        "measures": (errors * seen).sum(1) / seen.sum(1).clamp(min=1).sqrt(),
    }


def draw_masks(layout: Layout, schedules: NoiseSchedules, batch: int) -> Tensor:
    """Draw the places [batch, length] that a noisy copy hides."""
    shapes = torch.tensor([getattr(schedules, name) for name in SECTIONS])
    shares = torch.distributions.Beta(*shapes.T).sample((batch,))
    probabilities = (_LEAST_NOISE + (1 - _LEAST_NOISE) * shares)[:, layout.sections]
    maskable = torch.from_numpy(~layout.scaffold) | (torch.rand(batch, 1) < _BARE_SHARE)
    return (torch.rand_like(probabilities) < probabilities) & maskable


def both_logits(
    writer: Writer,
    context: Tensor,
    prompt: list[Tensor],
    tokens: Tensor,
    masked: Tensor,
    whole: bool = False,
) -> tuple[Tensor, Tensor]:
    """Return the values' logits by the noisy copy, and by the clean one, which is causal.

    A noisy block attends to itself and to the clean blocks before it. With `whole` it attends to
    the noisy ones before it, as in `full_diffusion`.
    """
    layout = writer.layout
    causal, blockwise = context.new_tensor(layout.causal), context.new_tensor(layout.blockwise)
    clean, cache = writer(_shifted(tokens), context, prompt, causal)
    if whole:
        cache, bias = prompt, blockwise
    else:
        cache = [torch.cat(pair, 2) for pair in zip(prompt, cache, strict=True)]
        own = blockwise + blockwise.T
        bias = torch.cat([blockwise + (own == 0) * causal.min(), own], 1)
    noisy, _ = writer(_shifted(tokens.masked_fill(masked, MASK)), context, cache, bias)
    values = torch.from_numpy(layout.values).to(tokens.device)
    context = context.index_select(1, values)
    noisy, clean = (writer.logits(one.index_select(1, values), context) for one in (noisy, clean))
    return noisy, clean


def writer_loss(
    writer: Writer,
    context: Tensor,
    prompt: list[Tensor],
    labels: Tensors,
    whole: bool,
    weights: SectionWeights,
) -> tuple[Tensor, Losses]:
    """Return the joint loss, and each section's cross-entropy over its masked values and over all
    as next tokens. Both are divided by the answer's number of values."""
    layout, values = writer.layout, writer.layout.values
    tokens, masked = labels["tokens"], labels["masked"]
    truth = (tokens - tokens.new_tensor(layout.first))[:, values]
    noisy, clean = (
        F.cross_entropy(logits.flatten(0, 1), truth.flatten(), reduction="none").view_as(truth)
        for logits in both_logits(writer, context, prompt, tokens, masked, whole)
    )
    sections = F.one_hot(tokens.new_tensor(layout.sections[values])) / len(values)
    noisy, clean = (noisy * masked[:, values]).mean(0) @ sections, clean.mean(0) @ sections
    return joint_loss(noisy, clean, weights), {
        f"{kind}/{name}": value
        for kind, losses in (("diffusion_loss", noisy), ("next_token_loss", clean))
        for name, value in zip(SECTIONS, losses, strict=True)
    }


def joint_loss(diffusion: Tensor, next_token: Tensor, weights: SectionWeights) -> Tensor:
    """Sum the sections' losses, with `weights` on those of diffusion."""
    scale = diffusion.new_tensor([getattr(weights, name) for name in SECTIONS])
    return (scale * diffusion + next_token).sum()


def _shifted(tokens: Tensor) -> Tensor:
    return F.pad(tokens[:, :-1], (1, 0), value=MASK)
