"""Feed-forward experts, of which each token uses a few."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

EXPERTS_OP = "simgym::Experts"
"""What stands for a layer's experts in a traced graph, until `simgym.export` writes them out."""


class Choice(NamedTuple):
    """The experts that each token uses, as two arrays of [..., active]."""

    experts: Tensor
    gates: Tensor
    """The weight of each expert's output. They sum to 1."""

    @classmethod
    def top(cls, probabilities: Tensor, active: int) -> "Choice":
        """Choose the `active` likeliest experts by `probabilities` [..., experts]."""
        shares, experts = probabilities.topk(active)
        return cls(experts, shares / shares.sum(-1, keepdim=True))

    @classmethod
    def sample(cls, logits: Tensor, active: int, temperature: float) -> "Choice":
        """Draw `active` experts without replacement, with gates from a Gumbel-softmax."""
        noise = -torch.empty(logits.shape).exponential_().clamp_(min=1e-20).log_()
        scores, experts = (logits + noise.to(logits.device)).topk(active)
        return cls(experts, (scores / temperature).softmax(-1))


class SwiGlu(nn.Module):
    """A gated feed-forward layer, from [..., width] to the same."""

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
        """Return the gated sum of the chosen experts' outputs for `tokens` [..., width]."""
        rows = tokens.flatten(0, -2)
        experts, gates = (part.flatten(0, -2) for part in choice)
        if torch.compiler.is_exporting():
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
