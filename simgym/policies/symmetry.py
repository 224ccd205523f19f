"""Networks for a left-right symmetric robot, which act in a mirrored state as its mirror image.

Such a network learns both sides from either, and needs half the weights of a plain one of the
same width: values split into those that mirroring keeps (even) and those that it negates (odd),
and no weight joins the two kinds.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from simgym.errors import UserError
from simgym.policies.layers import Normaliser

Pairing = Sequence[Sequence[int]]
"""For each value of a vector, the index and the sign of the value that replaces it in a mirror."""


def pairings(label_spec: Mapping[str, Any], keys: Sequence[str]) -> tuple[Pairing, Pairing]:
    """Return the pairings of the observation parts `keys`, side by side, and of the action."""
    if "mirror" not in label_spec:
        raise UserError("policy.symmetric needs an env that describes its mirror symmetry.")
    joined: list[tuple[int, int]] = []
    for key in keys:
        if (part := label_spec["mirror"]["observation"].get(key)) is None:
            raise UserError(
                f"policy.symmetric needs the mirror image of every part that the policy or its "
                f"critic reads, but {key!r} has none. Give its term the key `mirror`, as in "
                f"env.observations.{key}.mirror=1, or set policy.symmetric=false."
            )
        joined += [(len(joined) + index, sign) for index, sign in part]
    return joined, label_spec["mirror"]["action"]


class Mirror(nn.Module):
    """Mirrors vectors, and changes them to and from their even and odd values."""

    def __init__(self, pairing: Pairing) -> None:
        super().__init__()
        even = [i for i, (j, sign) in enumerate(pairing) if i < j or (i == j and sign > 0)]
        odd = [i for i, (j, sign) in enumerate(pairing) if i < j or (i == j and sign < 0)]
        self.sizes = [len(even), len(odd)]
        constant = partial(nn.Buffer, persistent=False)
        self.partner = constant(torch.tensor([index for index, _ in pairing], dtype=torch.int64))
        self.sign = constant(torch.tensor([float(sign) for _, sign in pairing]))
        self.order = constant(torch.tensor(even + odd, dtype=torch.int64))
        """The values that stand for the even ones, and then those that stand for the odd ones."""
        self.parity = constant(torch.tensor([1.0] * len(even) + [-1.0] * len(odd)))

    def forward(self, values: Tensor) -> Tensor:
        return self.sign * _columns(values, self.partner)

    def fold(self, values: Tensor) -> Tensor:
        """Change `values` [..., size] to their even values, followed by their odd ones."""
        order = self.order
        mirrored = _columns(values, self.partner[order])
        return _columns(values, order).addcmul_(mirrored, self.parity * self.sign[order])

    def unfold(self, folded: Tensor) -> Tensor:
        """Change even and odd values [..., size] to a vector in the original order."""
        blank = folded.new_zeros(folded.shape)
        direct = blank.index_add(-1, self.order, folded)
        return direct + self.forward(blank.index_add(-1, self.order, folded * self.parity))


def _columns(values: Tensor, index: Tensor) -> Tensor:
    return values.gather(-1, index.expand(*values.shape[:-1], -1))


class SymmetricNormaliser(Normaliser):
    """Counts every row's mirror image too, so that it treats both sides alike."""

    def __init__(self, pairing: Pairing) -> None:
        super().__init__(len(pairing))
        self.mirror = Mirror(pairing)

    @torch.no_grad()
    def update(self, values: Tensor) -> None:
        super().update(torch.cat([values, self.mirror(values)]))


class SymmetricMlp(nn.Module):
    """`layers.mlp` with hidden units in mirrored pairs."""

    def __init__(
        self, inputs: Pairing, hidden: Sequence[int], outputs: Pairing, output_gain: float
    ) -> None:
        super().__init__()
        if any(width % 2 for width in hidden):
            raise UserError(f"A symmetric network needs even widths, not {list(hidden)}.")
        self.inputs, self.outputs = Mirror(inputs), Mirror(outputs)
        sizes = [self.inputs.sizes, *([width // 2] * 2 for width in hidden), self.outputs.sizes]
        self.even, self.odd = nn.ParameterList(), nn.ParameterList()
        self.biases = nn.ParameterList(torch.zeros(even) for even, _ in sizes[1:])
        for layer, (before, after) in enumerate(pairwise(sizes), 2):
            gain = (output_gain if layer == len(sizes) else 1.0) * math.sqrt(0.5)
            for weights, rows, columns in zip((self.even, self.odd), after, before, strict=True):
                weights.append(nn.init.orthogonal_(torch.empty(rows, columns), gain))

    def forward(self, values: Tensor) -> Tensor:
        even, odd = self.inputs.fold(values).split(self.inputs.sizes, -1)
        for layer in range(len(self.biases)):
            if layer:
                units = torch.cat([even + odd, even - odd], -1)
                units = nn.functional.silu(nn.functional.layer_norm(units, units.shape[-1:]))
                left, right = units.chunk(2, -1)
                even, odd = left + right, left - right
            even = nn.functional.linear(even, self.even[layer], self.biases[layer])
            odd = nn.functional.linear(odd, self.odd[layer])
        return self.outputs.unfold(torch.cat([even, odd], -1))
