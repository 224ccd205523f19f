"""The head through which a latent or a token of text points at the order's words."""

import torch
from torch import Tensor, nn

from simgym.policies.decoder import HIDDEN

_KEY, _GAIN = 16, 3.0


class Pointer(nn.Module):
    """Gives logits from a state, and from the states of the words that it attends to, as a copying
    mechanism does. A backbone's own attention takes several times as many orders to learn that."""

    def __init__(self, width: int, heads: int, choices: int) -> None:
        super().__init__()
        self._heads = heads
        self.query, self.key = (nn.Linear(width, heads * _KEY) for _ in range(2))
        self.own, self.value = (nn.Linear(width, heads * choices) for _ in range(2))
        nn.init.zeros_(self.own.weight)
        nn.init.zeros_(self.value.weight)

    def forward(self, states: Tensor, words: Tensor, allowed: Tensor) -> Tensor:
        """Return logits [batch, states, heads, choices]. `allowed` is [batch, 1 or states, words].
        A state that is allowed no word gets nothing from them."""
        queries, keys, values = (
            one.unflatten(2, (self._heads, -1)).transpose(1, 2)
            for one in (self.query(states), self.key(words), self.value(words))
        )
        scores = queries @ keys.transpose(2, 3) / _KEY**0.5 + ~allowed[:, None] * HIDDEN
        copied = ((scores.softmax(3) * allowed[:, None]) @ values).transpose(1, 2)
        return torch.add(self.own(states).view_as(copied), copied, alpha=_GAIN)
