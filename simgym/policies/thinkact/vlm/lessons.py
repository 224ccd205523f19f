"""How the backbone learns: orders about the first frames of episodes, and their losses."""

from collections.abc import Mapping
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from simgym.policies.decoder import HIDDEN
from simgym.policies.losses import Losses, binary_cross_entropy, masked_mean
from simgym.policies.orders.lessons import padded, wording
from simgym.policies.orders.notation import (
    ABSENT,
    END,
    PLACE,
    PRESENT,
    SEVERAL,
    SIZE,
    START,
    names_of,
)
from simgym.policies.stateful import Tensors
from simgym.utils.arrays import Columns

from ..pixels import tiles_of
from .prose import MAX_TOKENS, final_facts
from .reasoner import PAD, BackboneReasoner, Objects, Prompt

ORDERS, GROUPS = 6, 3
"""The orders that share a scene's prompt, and the groups of like length in which they are read."""
_PLACE_ERROR, _POINT_ERROR = 0.003, 0.008
"""The noise on an object's place in metres, and on its point in the image."""
_WEIGHTS = {
    "kinds": 0.5,
    "size": 2.0,
    "answers": 1.0,
    "verbaliser": 1.0,
    "text": 2.0,
    "distilling": 0.1,
}


def exercise(
    reasoner: BackboneReasoner,
    exercises: Any,
    frames: Columns,
    traits: Mapping[str, Any],
    random: Random,
) -> Tensors:
    """Return a batch with a row for each of `frames`, which have their labels and the "image"."""
    rows: list[Columns] = []
    for row in range(len(frames["image"])):
        scene, points, orders = exercises.about(frames, row, ORDERS, random)
        names, texts, answers = names_of(scene, traits), [], []
        for _, steps, facts in orders:
            text = reasoner.encode(reasoner.prose.write(names, steps, facts))
            texts.append([*text, END][:MAX_TOKENS])
            final = final_facts(facts) if steps else np.zeros(facts.shape[1:], bool)
            answers.append(np.pad(final, ((0, 0), (0, 1)), constant_values=not steps))
        backwards = padded([np.add(reasoner.tokens_of(text)[::-1], -PAD) for text, *_ in orders])
        own = {"scene": scene, "points": points, "orders": backwards, "text": padded(texts)}
        rows.append(own | {"answers": np.array(answers)})
    batch = {name: padded([row[name] for row in rows]) for name in rows[0]}
    batch["orders"], batch["image"] = (
        batch["orders"].flip(2) + PAD,
        torch.from_numpy(frames["image"]),
    )
    points, places = batch.pop("points"), batch["scene"][..., PLACE]
    places += _PLACE_ERROR * torch.randn_like(places)
    return batch | {
        "tiles": tiles_of(batch["image"], points + _POINT_ERROR * torch.randn_like(points))
    }


def losses(
    reasoner: BackboneReasoner, batch: Tensors, summarised: bool, written: int
) -> tuple[Tensor, Losses]:
    """Return the total loss, and what to log. Text costs most, so only one group is `written`."""
    scene = batch["scene"]
    prompt, objects = reasoner.look(batch["image"], batch["tiles"], scene, summarised)
    each = {name: batch[name].flatten(0, 1) for name in ("orders", "text", "answers")}
    found: list[Losses] = []
    for rows in (each["orders"] != PAD).sum(1).argsort(stable=True).chunk(GROUPS):
        group, own = {name: column[rows] for name, column in each.items()}, rows // ORDERS
        group["present"] = scene[own, :, PRESENT] > 0
        shown = Objects(*(part[own] for part in objects))
        found.append(_group_losses(reasoner, prompt.part(own), shown, group, len(found) == written))
    logs = _trait_losses(reasoner, objects.traits, scene) | found[written]
    logs |= {tag: torch.stack([one[tag] for one in found]).mean() for tag in found[written - 1]}
    return torch.stack([logs[f"loss/{name}"] * w for name, w in _WEIGHTS.items()]).sum(), logs


def _trait_losses(reasoner: BackboneReasoner, traits: Tensor, scene: Tensor) -> Losses:
    loose, truth = scene[..., reasoner.kinds[0]].any(2), scene[..., SIZE:]
    errors, right = traits.new_zeros(loose.shape), loose
    for kind in (slice(one.start - SIZE, one.stop - SIZE) for one in reasoner.kinds):
        errors = errors - (traits[..., kind].log_softmax(2) * truth[..., kind]).sum(2)
        right = right & (traits[..., kind].argmax(2) == truth[..., kind].argmax(2))
    return {
        "loss/kinds": masked_mean(errors, loose),
        "loss/size": masked_mean((traits - truth[..., : traits.shape[2]])[..., 0].abs(), loose),
        "accuracy/kinds": masked_mean(right.float(), loose),
    }


def _group_losses(
    reasoner: BackboneReasoner, prompt: Prompt, objects: Objects, group: Tensors, in_text: bool
) -> Losses:
    orders, text, present = group["orders"], group["text"], group["present"]
    orders, text = orders[:, (orders != PAD).any(0)], text[:, text.any(0)]
    thought, answers = reasoner.ponder(prompt, objects, orders), group["answers"]
    # Where an order is declined, only that matters.
    replies = [ABSENT, SEVERAL, -1]
    matters = ~answers[..., replies].any(2, keepdim=True).expand_as(answers)
    matters[..., :ABSENT], matters[..., replies] = False, True
    matters &= present[..., None]
    errors = binary_cross_entropy(thought.facts, answers) * matters
    right = (((thought.facts > 0) == answers) | ~matters).flatten(1).all(1)

    steps, before = reasoner.settings.latent_steps, F.pad(text, (1, -1), value=START)
    memory = reasoner.verbaliser.remember(thought.memory, F.pad(~present * HIDDEN, (steps, 0)))
    found = {"loss/answers": errors.sum() / len(orders), "accuracy/answers": right.float().mean()}
    found |= _said("verbaliser", reasoner.verbaliser.write(before, memory)[0], text)
    if not in_text:
        return found
    logits, states, _ = reasoner.write(thought.prompt, before)
    ends = states[torch.arange(len(text)), (text > 0).sum(1) - 1].detach()
    distilling = F.mse_loss(thought.memory[:, steps - 1], ends)
    return found | _said("text", logits, text) | {"loss/distilling": distilling}


def _said(name: str, logits: Tensor, text: Tensor) -> Losses:
    """Most tokens follow from those before, so a text's errors are summed, in tens."""
    loss, right = wording(logits, text)
    return {f"loss/{name}": loss * (text > 0).sum() / (10 * len(text)), f"accuracy/{name}": right}
