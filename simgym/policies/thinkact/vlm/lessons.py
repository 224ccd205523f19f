"""How the backbone learns: the first frames of episodes, typed orders, and their losses."""

from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from simgym.policies.losses import Losses, masked_mean
from simgym.policies.orders.lessons import padded, wording
from simgym.policies.orders.notation import END, PRESENT, SIZE, START
from simgym.policies.stateful import Tensors
from simgym.utils.arrays import Columns

from ..pixels import CROP_VALUES, tiles_of
from .networks import PAD, BackboneNetworks
from .prompt import Part, read

ORDERS = 12
"""The orders that share a scene's prompt."""
_PUZZLES = 0.1
"""It meets a tenth as many as the small reader does, since they are long."""
_POINT_ERROR = 0.018
"""The noise on an object's point in the image. Think's own points are off by about 0.014."""
_RECOLOURED, _OTHER_HUE = 0.7, 0.8
"""A pixel keeps its colour if the cosine of its hue with the object's is under the latter."""
_WEIGHTS = {"phrases": 1.0, "text": 0.7, "legend": 0.15, "distilling": 0.1}
_SIZE_WEIGHT = 4.0


def views(exercises: Any, frames: Columns, random: Random) -> Tensors:
    """Return the "image", the "scene" and the "close_ups" of `frames`, which have their labels."""
    each = (exercises.objects_in(frames, row, random) for row in range(len(frames["image"])))
    scene, points = map(padded, zip(*each, strict=True))
    image, points = (
        torch.from_numpy(frames["image"]),
        points + _POINT_ERROR * torch.randn_like(points),
    )
    close_ups = torch.cat([tiles_of(image, points), points], 2)
    return {"image": image, "scene": scene, "close_ups": close_ups}


def recoloured(batch: Tensors, colours: slice, palette: Tensor) -> Tensors:
    """Give most objects of a batch of `views` a random colour of the `palette` [colours, 3].
    Training lacks some pairs of a colour and a shape, and sight would learn that they cannot be."""
    scene, (pixels, points) = batch["scene"].clone(), batch["close_ups"].split([CROP_VALUES, 2], 2)
    old, pixels = scene[..., colours], pixels.unflatten(2, (-1, 3))
    drawn = F.one_hot(torch.randint(len(palette), old.shape[:2]), len(palette)) * old.sum(2, True)
    new = drawn.where(torch.rand(*old.shape[:2], 1) < _RECOLOURED, old)
    own, hues = (one - one.mean(-1, True) for one in ((old @ palette)[:, :, None], pixels))
    alike = ((F.cosine_similarity(hues, own, 3) - _OTHER_HUE) / 0.1).clamp(0, 1)
    amounts = alike * (hues * own).sum(3) / own.square().sum(3).clamp(min=1e-6)
    pixels = (pixels + amounts[..., None] * ((new - old) @ palette)[:, :, None]).clamp(0, 255)
    scene[..., colours] = new
    return batch | {"scene": scene, "close_ups": torch.cat([pixels.flatten(2), points], 2)}


def with_orders(
    networks: BackboneNetworks, exercises: Any, batch: Tensors, random: Random
) -> Tensors:
    """Add to a batch of `views` the "legend" of each, and some "orders" with their "steps" as text
    and their "phrases"."""
    rows: list[dict[str, Any]] = []
    prose, count = networks.prose, networks.settings.latent_steps
    for scene in batch["scene"].numpy():
        drawn = [exercises.reading("en", random, _PUZZLES) for _ in range(ORDERS)]
        steps = [[networks.notation.ids[word] for word in words] for _, words in drawn]
        rows.append(
            {
                "legend": networks.encode(prose.legend(scene[scene[:, PRESENT] > 0])),
                "orders": padded([np.subtract(networks.tokens_of(text), PAD) for text, _ in drawn]),
                "steps": padded([[*networks.encode(prose.steps(one)), END] for one in steps]),
                "phrases": np.stack([networks.phrases.of(one, count) for one in steps]),
            }
        )
    batch = batch | {name: padded([row[name] for row in rows]) for name in rows[0]}
    return batch | {"orders": batch["orders"] + PAD}


def sight_losses(networks: BackboneNetworks, batch: Tensors) -> tuple[Tensor, Losses]:
    """Return the loss on a batch of `views`, and what to log."""
    scene = batch["scene"]
    right = loose = scene[..., networks.kinds[0]].any(2)
    size, *kinds = networks.sight(networks.backbone, batch["close_ups"], loose)
    errors = size.new_zeros(loose.shape)
    for logits, kind in zip(kinds, networks.kinds, strict=True):
        errors = errors - (logits.log_softmax(2) * scene[..., kind]).sum(2)
        right = right & (logits.argmax(2) == scene[..., kind].argmax(2))
    logs = {
        "loss/kinds": masked_mean(errors, loose),
        "loss/size": masked_mean((size[..., 0] - scene[..., SIZE]).abs(), loose),
        "accuracy/kinds": masked_mean(right.float(), loose),
    }
    return logs["loss/kinds"] + _SIZE_WEIGHT * logs["loss/size"], logs


def order_losses(
    networks: BackboneNetworks, batch: Tensors, summarised: bool
) -> tuple[Tensor, Losses]:
    """Return the loss on a batch `with_orders`, and what to log."""
    backbone, legend = networks.backbone, batch["legend"]
    scene = networks.sight.scene(backbone, batch["close_ups"], batch["scene"])
    shown = networks.shown(batch["image"], scene, summarised)
    seen, objects = len(shown.allowed), shown.inputs[:, -scene.shape[1] :]
    named = Part.causal(networks.written(_after(START, legend), objects), legend > 0, seen)
    states, looked = read(backbone, shown.then(named))
    states = networks.norm(states[:, seen:])
    logs = _said(
        "legend", networks.following(states, states[:, :0], named.real[:, None, :0]), legend
    )

    orders, phrases, steps = (batch[name].flatten(0, 1) for name in ("orders", "phrases", "steps"))
    looked = looked.some(torch.arange(len(scene), device=scene.device).repeat_interleave(ORDERS))
    length = orders.shape[1]
    asked = networks.said(orders, seen).then(networks.latents(len(orders), seen + length))
    states, heard = read(backbone, asked, looked.some(tokens=slice(seen)))
    (order, latents), real = networks.norm(states).tensor_split([length], 1), orders != PAD
    logits = networks.choices(latents, order, real)
    errors = F.cross_entropy(logits.flatten(0, 2), phrases.flatten(), reduction="sum")
    logs["loss/phrases"] = errors / len(orders)
    logs["accuracy/phrases"] = (logits.argmax(3) == phrases).flatten(1).all(1).float().mean()

    prompt = looked.then(heard.some(tokens=slice(length)))
    inputs = networks.written(_after(networks.full_stop, steps))
    states = read(backbone, Part.causal(inputs, steps > 0, prompt.real.shape[1]), prompt)[0]
    logs |= _said(
        "text", networks.following(states := networks.norm(states), order, real[:, None]), steps
    )
    ends = states[torch.arange(len(steps)), (steps > 0).sum(1) - 1].detach()
    logs["loss/distilling"] = F.mse_loss(latents[:, -1], ends)
    return torch.stack([logs[f"loss/{name}"] * w for name, w in _WEIGHTS.items()]).sum(), logs


def _after(first: int, text: Tensor) -> Tensor:
    return F.pad(text, (1, -1), value=first)


def _said(name: str, logits: Tensor, text: Tensor) -> Losses:
    """Most tokens follow from those before, so a text's errors are summed."""
    loss, right = wording(logits, text)
    return {f"loss/{name}": loss * (text > 0).sum() / len(text), f"accuracy/{name}": right}
