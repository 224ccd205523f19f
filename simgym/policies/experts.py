"""Feed-forward experts, of which each token uses a few."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

EXPERTS_OP = "simgym::Experts"
"""What stands for a layer's experts in a traced graph, until `simgym.export` writes them out."""


class Choice(NamedTuple):
    """Two arrays of [..., active]."""

    experts: Tensor
    gates: Tensor
    """The weight of each expert's output. They sum to 1."""

    @classmethod
    def top(cls, probabilities: Tensor, active: int) -> "Choice":
        shares, experts = probabilities.topk(active)
        return cls(experts, shares / shares.sum(-1, keepdim=True))


class SwiGlu(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.up = nn.Parameter(torch.randn(width, 2 * hidden).mul_(width**-0.5))
        self.down = nn.Parameter(torch.randn(hidden, width).mul_(0.2 * hidden**-0.5))

    def forward(self, tokens: Tensor) -> Tensor:
        gate, value = (tokens @ self.up).chunk(2, -1)
        return (nn.functional.silu(gate) * value) @ self.down


class Experts(nn.ModuleList):
    """An expert that no token chose is not read, and gets no gradient."""

    name = ""
    """Set by an export, to find these weights again."""

    def forward(self, tokens: Tensor, choice: Choice) -> Tensor:
        rows = tokens.flatten(0, -2)
        experts, gates = (part.flatten(0, -2) for part in choice)
        if torch.onnx.is_in_onnx_export():
            return torch.onnx.ops.symbolic(
                EXPERTS_OP,
                (rows, experts, gates),
                {"name": self.name, "active": experts.shape[1]},
                dtype=rows.dtype,
                shape=rows.shape,
                version=1,
            ).view_as(tokens)
        ordered, order = experts.flatten().sort(stable=True)
        chosen, counts = ordered.unique_consecutive(return_counts=True)
        sources = order // experts.shape[1]
        groups = rows.index_select(0, sources).split(counts.tolist())
        listed = list(self)
        outputs = [
            listed[index](group) for index, group in zip(chosen.tolist(), groups, strict=True)
        ]
        weighted = torch.cat(outputs) * gates.flatten()[order, None]
        return torch.zeros_like(rows).index_add_(0, sources, weighted).view_as(tokens)
