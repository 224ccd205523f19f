"""How the networks of free language learn: batches of a task's exercises, and their losses."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from simgym.devices import fast_products
from simgym.policies.losses import Losses, binary_cross_entropy, masked_mean
from simgym.policies.stateful import Tensors
from simgym.utils.arrays import Array

from .cues import cues_of, in_slots
from .networks import OrderNetworks
from .notation import ABSENT, END, GOALS, MAX_STEPS, PICKED, PLACE, PRESENT, SEVERAL, SIZE, START
from .pieces import pieces_of, plain, spans
from .reasoners import Latent

_SORTED_TOGETHER = 8
"""So many batches are drawn at once and dealt by length, which saves padding."""
_BACKBONE_USES = 3
"""How often a text is learned from, once the backbone has read it."""
_DOUBTED, _PLACE_ERROR, _SIZE_ERROR = 0.04, 0.004, 0.05
"""The share of colours and shapes that are seen unsurely, and the noise on places and sizes."""


def reading_batches(
    networks: OrderNetworks, exercises: Any, languages: Sequence[str], size: int, random: Random
) -> Iterator[Tensors]:
    """Yield batches of texts and their steps, without end."""
    notation = networks.notation
    while True:
        drawn = (
            exercises.reading(random.choice(languages), random)
            for _ in range(size * _SORTED_TOGETHER)
        )
        pairs = sorted(
            ((plain(text), steps) for text, steps in drawn), key=lambda p: len(spans(p[0]))
        )
        batches = []
        for start in range(0, len(pairs), size):
            texts, steps = zip(*pairs[start : start + size], strict=True)
            batch = {"pieces": torch.from_numpy(pieces_of(texts))}
            spoken = (notation.turned_round([notation.ids[step] for step in one]) for one in steps)
            batch["text"] = padded([[*one, END][:MAX_STEPS] for one in spoken])
            with fast_products():
                lent = networks.lent(list(texts))
            batches.append(batch if lent is None else batch | {"lent": lent})
        batches *= _BACKBONE_USES if networks.backbone else 1
        yield from random.sample(batches, len(batches))


def reading_losses(networks: OrderNetworks, batch: Tensors) -> Losses:
    """Return the reader's loss, and the share of texts whose steps are all right."""
    memory, bias = networks.reader(batch["pieces"], batch.get("lent"))
    decoder, before = networks.reader.decoder, functional.pad(batch["text"], (1, -1), value=START)
    loss, right = wording(decoder.write(before, decoder.remember(memory, bias))[0], batch["text"])
    return {"loss/reading": loss, "accuracy/reading": right}


def reasoning_batches(
    networks: OrderNetworks, exercises: Any, size: int, random: Random, as_text: bool
) -> Iterator[Tensors]:
    """Yield batches of scenes as they might be seen, with steps and their facts or text."""
    notation = networks.notation
    while True:
        drawn: list[tuple[Array, list[str], Array]] = []
        while len(drawn) < size * _SORTED_TOGETHER:
            drawn += exercises.reasoning(random)
        random.shuffle(drawn)
        # The latents are unrolled only as far as each row goes, so their batches need no sorting.
        drawn.sort(key=lambda one: len(one[1]) * as_text)
        for start in random.sample(range(0, size * _SORTED_TOGETHER, size), _SORTED_TOGETHER):
            some = sorted(drawn[start : start + size], key=lambda one: -len(one[1]))
            scenes, steps, facts = zip(*some, strict=True)
            tokens = [[notation.ids[step] for step in one] for one in steps]
            batch = {"scene": _as_seen(padded(scenes), networks.kinds), "steps": padded(tokens)}
            if as_text:
                texts = list(map(notation.spell, tokens, facts))
                each = zip(tokens, texts, strict=True)
                cues = padded([cues_of(notation, own, [START, *text[:-1]]) for own, text in each])
                slots = torch.from_numpy(in_slots(batch["scene"].numpy()))
                yield {"slots": slots, "cues": cues, "text": padded(texts)}
            else:
                first = torch.from_numpy(notation.first_facts(batch["scene"].numpy()))
                yield batch | {"first": first, "facts": padded(facts)}


def padded(rows: Sequence[Any]) -> Tensor:
    """Stack arrays of any sizes, with zeros after the smaller ones' ends."""
    arrays = [np.asarray(row) for row in rows]
    table = np.zeros((len(arrays), *np.max([one.shape for one in arrays], 0)), arrays[0].dtype)
    for row, one in zip(table, arrays, strict=True):
        row[tuple(map(slice, one.shape))] = one
    return torch.from_numpy(table)


def _as_seen(scene: Tensor, kinds: Sequence[slice]) -> Tensor:
    each = (*scene.shape[:2], 1)
    scene[..., PLACE] += _PLACE_ERROR * torch.randn_like(scene[..., PLACE])
    scene[..., PLACE] += 0.03 * torch.randn(len(scene), 1, 2)
    scene[..., SIZE] += _SIZE_ERROR * torch.randn_like(scene[..., SIZE])
    for kind in kinds:
        doubt = 0.7 * torch.rand(each) ** 2 * (torch.rand(each) < _DOUBTED)
        scene[..., kind] = scene[..., kind].lerp(
            (8 * torch.randn_like(scene[..., kind])).softmax(2), doubt
        )
    return scene


def reasoning_losses(networks: OrderNetworks, batch: Tensors) -> Losses:
    """Return the reasoner's loss, and the share of orders that it concludes rightly."""
    scene, steps, facts, reasoner = (
        batch["scene"],
        batch["steps"],
        batch["facts"],
        networks.reasoner,
    )
    lengths, present = (steps > 0).sum(1), scene[..., PRESENT, None] > 0
    # After a step that fails, only the failure matters.
    has_failed = facts[..., ABSENT : SEVERAL + 1].any(3, keepdim=True)
    counts = present[:, None] & ~has_failed.expand_as(facts)
    counts[..., ABSENT : SEVERAL + 1] = present[:, None]
    rows = torch.arange(len(steps), device=steps.device)
    last, matters = facts[rows, lengths - 1], counts[rows, lengths - 1].clone()
    matters[..., PICKED:ABSENT] = False
    matters[..., SEVERAL + 1 : GOALS.start] &= last[..., GOALS].any(2, keepdim=True)
    if isinstance(reasoner, Latent):
        latents, total, final = batch["first"], scene.new_zeros(()), torch.zeros_like(last).float()
        surveyed, gaps = reasoner.survey(scene)
        for at, going in enumerate((steps > 0).sum(0).tolist()):  # the longest orders come first
            logits = reasoner(latents[:going], surveyed[:going], gaps[:going], steps[:going, at])
            errors = binary_cross_entropy(logits, facts[:going, at]) * counts[:going, at]
            total, latents, final[:going] = total + errors.sum(), logits.sigmoid(), logits.detach()
        loss = total / lengths.sum()
    else:
        final = reasoner(scene, steps)
        loss = (binary_cross_entropy(final, last) * matters).sum() / len(steps)
    right = (((final > 0) == last) | ~matters).flatten(1).all(1)
    return {"loss/reasoning": loss, "accuracy/reasoning": right.float().mean()}


def writing_losses(networks: OrderNetworks, batch: Tensors) -> Losses:
    """Return the losses of the writer and of its drafts, which learn from a quarter of the rows."""
    assert networks.writer

    def write(decoder: Any, stride: int) -> tuple[Tensor, Tensor]:
        slots, cues, text = (batch[name][::stride] for name in ("slots", "cues", "text"))
        return wording(decoder(cues, *decoder.remember(slots))[0], text)

    loss, right = write(networks.writer.decoder, 1)
    drafts = {f"loss/draft_{k}": write(draft, 4)[0] for k, draft in networks.writer.drafts.items()}
    return {"loss/writing": loss, "accuracy/writing": right, **drafts}


def wording(logits: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean cross-entropy of the tokens, and the share of texts that are all right."""
    said = text > 0
    errors = functional.cross_entropy(logits.flatten(0, 1), text.flatten(), reduction="none")
    right = ((logits.argmax(2) == text) | ~said).all(1)
    return masked_mean(errors.view_as(text), said), right.float().mean()
