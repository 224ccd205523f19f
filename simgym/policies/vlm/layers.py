"""A backbone's text layers, under any attention bias and with a cache that is plain tensors."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

PROJECTIONS = {
    "attend": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "output": ("self_attn.o_proj",),
    "widen": ("mlp.gate_proj", "mlp.up_proj"),
    "narrow": ("mlp.down_proj",),
}
"""A layer's, grouped by the input that they share."""
ADAPTER = "default"
Product = Callable[[Tensor], Sequence[Tensor]]
Run = Callable[[Tensor, Sequence[Tensor], Sequence[Tensor], Tensor], tuple[Tensor, list[Tensor]]]
"""Runs all layers. It takes the states, the turns, the cache and the bias, and returns the new
states and their cache."""


class Packing:
    """Between a padded batch [batch, tokens, width], and one row of its `real` tokens."""

    def __init__(self, real: Tensor | None) -> None:
        self._shape = () if real is None else real.shape
        self._rows = None if real is None else real.flatten().nonzero()[:, 0]

    def pack(self, padded: Tensor) -> Tensor:
        """Leave out the padding."""
        if self._rows is None:
            return padded
        return padded.flatten(0, 1).index_select(0, self._rows)[None]

    def spread(self, packed: Tensor) -> Tensor:
        """Put back the padding, as zeros."""
        if self._rows is None:
            return packed
        padded = packed.new_zeros(math.prod(self._shape), packed.shape[2])
        return padded.index_copy_(0, self._rows, packed[0]).view(*self._shape, -1)


class Layer(NamedTuple):
    """A layer of `transformers`, and what multiplies by each group of its projections."""

    source: Any
    attend: Product
    output: Product
    widen: Product
    narrow: Product

    @classmethod
    def of(cls, source: Any) -> "Layer":
        """Wrap a layer that has its adapters."""
        groups = (list(map(source.get_submodule, names)) for names in PROJECTIONS.values())
        return cls(source, *map(_adapted, groups))

    def __call__(
        self,
        states: Tensor,
        turns: Sequence[Tensor],
        past: Sequence[Tensor],
        bias: Tensor,
        packing: Packing,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the new states, and their keys and values [batch, heads, new, head size].

        All but the products is in float32, in which a CPU attends over few tokens far sooner.
        """
        source, size = self.source, turns[0].shape[-1]
        queries, keys, values = (
            packing.spread(one).float().unflatten(2, (-1, size)).transpose(1, 2)
            for one in self.attend(_normalised(source.input_layernorm, states))
        )
        queries, own = _rotated(queries, *turns), (_rotated(keys, *turns), values)
        keys, values = [torch.cat(pair, 2) for pair in zip(past, own, strict=False)] or own
        mixed = F.scaled_dot_product_attention(queries, keys, values, bias, enable_gqa=True)
        states = states + self.output(packing.pack(mixed.transpose(1, 2).flatten(2)))[0]
        gates, inner = self.widen(_normalised(source.post_attention_layernorm, states))
        return states + self.narrow(source.mlp.act_fn(gates) * inner)[0], *own


def _normalised(norm: Any, states: Tensor) -> Tensor:
    return F.rms_norm(states, states.shape[2:], norm.weight.float(), norm.variance_epsilon)


def _rotated(heads: Tensor, cosines: Tensor, signed_sines: Tensor) -> Tensor:
    return torch.addcmul(heads * cosines, heads.roll(heads.shape[3] // 2, 3), signed_sines)


def _adapted(projections: list[Any]) -> Product:
    """Multiply through the adapters of `peft`, so that they can learn. Its own `forward` would pass
    over each output three times, where this adds in place."""

    def product(inputs: Tensor) -> Sequence[Tensor]:
        rows = inputs.flatten(0, 1).to(projections[0].base_layer.weight.dtype)
        down = torch.cat([one.lora_A[ADAPTER].weight for one in projections]).to(rows)
        outputs = []
        for one, low in zip(
            projections, F.linear(rows, down).chunk(len(projections), 1), strict=True
        ):
            up = (one.scaling[ADAPTER] * one.lora_B[ADAPTER].weight).to(rows)
            outputs.append(one.base_layer(rows).addmm_(low, up.T).unflatten(0, inputs.shape[:2]))
        return outputs

    return product
