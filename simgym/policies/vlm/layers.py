"""A backbone's text layers, under any attention bias and with a cache that is plain tensors."""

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


class Layer(NamedTuple):
    """A layer of `transformers`, and what multiplies by each group of its projections."""

    source: Any
    attend: Product
    output: Product
    widen: Product
    narrow: Product

    @classmethod
    def of(cls, source: Any, product: Callable[[list[Any]], Product]) -> "Layer":
        """`product` takes a group's projections."""
        groups = (list(map(source.get_submodule, names)) for names in PROJECTIONS.values())
        return cls(source, *map(product, groups))

    def __call__(
        self, states: Tensor, turns: Sequence[Tensor], past: Sequence[Tensor], bias: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the new states, and their keys and values [batch, heads, new, head size].

        All but the products is in float32, in which a CPU attends over few tokens far sooner.
        """
        source, size = self.source, turns[0].shape[-1]
        queries, keys, values = (
            one.float().unflatten(2, (-1, size)).transpose(1, 2)
            for one in self.attend(_normalised(source.input_layernorm, states))
        )
        queries, own = _rotated(queries, *turns), (_rotated(keys, *turns), values)
        keys, values = [torch.cat(pair, 2) for pair in zip(past, own, strict=False)] or own
        mixed = F.scaled_dot_product_attention(queries, keys, values, bias, enable_gqa=True)
        states = states + self.output(mixed.transpose(1, 2).flatten(2))[0]
        gates, inner = self.widen(_normalised(source.post_attention_layernorm, states))
        return states + self.narrow(source.mlp.act_fn(gates) * inner)[0], *own


def _normalised(norm: Any, states: Tensor) -> Tensor:
    return F.rms_norm(states, states.shape[2:], norm.weight.float(), norm.variance_epsilon)


def _rotated(heads: Tensor, cosines: Tensor, signed_sines: Tensor) -> Tensor:
    return torch.addcmul(heads * cosines, heads.roll(heads.shape[3] // 2, 3), signed_sines)


def adapted(projections: list[Any]) -> Product:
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


def merged(projections: list[Any], in_bytes: bool) -> Product:
    """Multiply once, by a copy of the group's weights that has the adapters added in."""
    bases = [one.base_layer for one in projections]
    sizes, kind = [len(one.weight) for one in bases], bases[0].weight.dtype
    weights = torch.cat([p.base_layer.weight + p.get_delta_weight(ADAPTER) for p in projections])
    bias = None if bases[0].bias is None else torch.cat([one.bias for one in bases])
    if not in_bytes:
        weights = weights.to(kind)
        return lambda inputs: F.linear(inputs.to(kind), weights, bias).split(sizes, 2)
    weights, steps = _quantised(weights)

    def product(inputs: Tensor) -> Sequence[Tensor]:
        rows, own_steps = _quantised(inputs.flatten(0, 1).float())
        outputs = (torch._int_mm(rows, weights.T) * own_steps).mul_(steps.T)
        outputs = outputs if bias is None else outputs + bias
        return torch.split(outputs.unflatten(0, inputs.shape[:2]), sizes, 2)

    return product


def _quantised(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Each row as bytes, and its own step [rows, 1]."""
    steps = rows.abs().amax(1, keepdim=True).clamp_(min=1e-12) / 127
    return (rows / steps).round_().to(torch.int8), steps
