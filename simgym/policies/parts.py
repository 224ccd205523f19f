"""What the policies for any task share: sorting an observation's parts, and a check of actions."""

import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor, nn

from simgym.errors import UserError
from simgym.policies.layers import Normaliser
from simgym.policies.stateful import Tensors
from simgym.utils.spaces import Space, as_parts, is_image

_WORD_WIDTH = 16


def action_vector(space: Space, policy: str) -> gym.spaces.Box:
    """Return `space` if it is a vector of bounded actions, or else refuse it for `policy`."""
    if not (isinstance(space, gym.spaces.Box) and len(space.shape) == 1 and space.is_bounded()):
        raise UserError(f"The {policy} policy needs a vector of bounded actions, not {space}.")
    return space


class PartReader(nn.Module):
    """A base that makes one vector of all parts but the `images`, which its subclass reads."""

    def sort_parts(self, space: Space, label_spec: Mapping[str, Any]) -> None:
        """Tell the images, the vectors and an instruction's words apart. Call it in `__init__`."""
        parts = dict(as_parts(space))  # `in` would ask a Dict space about a value
        words = "instruction" in parts and label_spec.get("instruction", {}).get("vocabulary")
        self.words = nn.Embedding(len(words), _WORD_WIDTH, padding_idx=0) if words else None
        self.kinds = {k: "uint8" if is_image(part) else "float32" for k, part in parts.items()}
        self.kinds |= {"instruction": "int64"} if words else {}
        self.images, self.vectors = (
            [key for key, kind in self.kinds.items() if kind == one] for one in ("uint8", "float32")
        )
        sizes = {key: math.prod(part.shape or ()) for key, part in parts.items()}
        self.normaliser = Normaliser(sum(sizes[key] for key in self.vectors))
        self.vector_size = len(self.normaliser.mean)
        self.vector_size += _WORD_WIDTH * sizes["instruction"] if words else 0

    def update_statistics(self, obs: Tensors) -> None:
        """Set the statistics of the vectors, unless the model has been trained before."""
        if self.vectors and not self.normaliser.count:
            self.normaliser.update(self.joined(obs))

    def joined(self, obs: Tensors) -> Tensor:
        """Return the values [batch, size] of all `vectors`, in their own units."""
        return torch.cat([obs[k].reshape(obs[k].shape[0], -1).float() for k in self.vectors], 1)

    def vector(self, obs: Tensors) -> list[Tensor]:
        """Return the pieces [batch, ...] of the vector, of which there may be none."""
        pieces = [self.normaliser(self.joined(obs))] if self.vectors else []
        return pieces + ([self.words(obs["instruction"].long()).flatten(1)] if self.words else [])
