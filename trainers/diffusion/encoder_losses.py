"""What the encoder learns from: its regression heads, and where things are in the image.

Each loss has a value a frame.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from simgym.policies.planner import coordinates
from simgym.policies.planner.answer import BEHAVIOURS
from simgym.policies.planner.encoder import Guesses
from simgym.policies.planner.vision import CELL, MEASURES, PATCH, Sight, Spots
from simgym.trainers.shards import Losses

WEIGHTS = {
    "path": 1.0,
    "flags": 2.0,
    "words": 0.08,
    "behaviour": 0.3,
    "road": 0.2,
    "spots": 1.2,
    "measures": 2.0,
}
"""With less on the spots, the path's noisy gradient keeps small things from being learned."""
_AXES = (1.0, 2.0)
"""An error across the road counts double."""
_USUAL_DISTANCE, _USUAL_SPEED = 25.0, 8.0


def path_loss(accelerations: Tensor, velocity: Tensor, truth: Tensor) -> Tensor:
    """The waypoints' distances. The near ones, which the car follows, count the most."""
    points = truth.shape[1]
    seconds = torch.arange(1, points + 1, device=truth.device)
    moves = truth.new_tensor(coordinates.effects(points))
    waypoints: Tensor = seconds[:, None] * velocity[:, None] + moves @ accelerations.unflatten(
        1, (-1, 2)
    )
    errors = (waypoints - truth) * truth.new_tensor(_AXES)
    return errors.square().add(4e-4).sqrt().sum(2) @ (5 / seconds**2 + 0.1)


def head_losses(guesses: Guesses, batch: dict[str, Tensor]) -> Losses:
    said = torch.zeros_like(guesses.words).scatter_(1, batch["explanation"], 1.0)
    losses = {
        "path": path_loss(guesses.accelerations, batch["velocity"], batch["trajectory"]),
        "flags": _each_a_choice(guesses.critical_objects, batch["critical_objects"].float()),
        "words": _each_a_choice(guesses.words, said),
        "behaviour": torch.stack(
            [F.cross_entropy(getattr(guesses, n), batch[n], reduction="none") for n in BEHAVIOURS]
        ).sum(0),
    }
    if "road" in batch:
        errors = F.smooth_l1_loss(guesses.road, batch["road"], reduction="none", beta=0.1)
        losses["road"] = errors.sum(1)
    return losses


def spot_losses(spots: Spots, sight: Sight, batch: dict[str, Tensor]) -> Losses:
    """Each thing in sight belongs to the cell whose middle is nearest."""
    (rows, columns), (height, width) = sight.grid, batch["image"].shape[1:3]
    across, down, distance, *velocity = batch["sightings"].unbind(2)
    row = ((down * height / sight.frames + PATCH / 2) / CELL).long().clamp(0, rows - 1)
    column = ((across * width + PATCH / 2) / CELL).long().clamp(0, columns - 1)
    cell, traits = (row * columns + column)[..., None], batch["traits"].float()
    truth = torch.zeros_like(spots.traits).scatter_add_(1, cell.expand_as(traits), traits)

    nearness = 2 * (distance.clamp(min=1) / _USUAL_DISTANCE).log()
    measures = torch.stack([nearness, *(axis / _USUAL_SPEED for axis in velocity)], 2)
    guessed = spots.values.gather(1, cell.expand(-1, -1, MEASURES))
    errors = F.smooth_l1_loss(guessed, measures, reduction="none", beta=0.05).sum(2)
    seen = distance > 0
    return {
        "spots": _each_a_choice(spots.traits.flatten(1), truth.clamp_(max=1).flatten(1)),
        "measures": (errors * seen).sum(1) / seen.sum(1).clamp(min=1).sqrt(),
    }


def _each_a_choice(logits: Tensor, truth: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, truth, reduction="none").sum(1)
