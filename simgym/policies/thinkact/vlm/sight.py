"""What the backbone's vision encoder makes of each object, and the object's token in the prompt."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from simgym.policies.layers import mlp
from simgym.policies.orders.notation import PRESENT, SIZE
from simgym.policies.vlm.backbone import VisionLanguageBackbone

from ..pixels import CROP, CROP_VALUES

_HIDDEN = 192


class Sight(nn.Module):
    """Reads an object's size, and the logits of its `kinds`, from the token of its close-up."""

    def __init__(self, width: int, kinds: tuple[slice, slice]) -> None:
        super().__init__()
        self.counts = [1, *(one.stop - one.start for one in kinds)]
        self.norm = nn.LayerNorm(width)
        self.read = mlp([width + 2, _HIDDEN, _HIDDEN, sum(self.counts)], 1.0)

    def forward(
        self, backbone: VisionLanguageBackbone, close_ups: Tensor, wanted: Tensor
    ) -> tuple[Tensor, ...]:
        """`close_ups` [batch, objects, values] are pixels, and then their point in the image, which
        tells how large things look there. Those that are not `wanted` give zeros."""
        traits = close_ups.new_zeros(*wanted.shape, sum(self.counts))
        if wanted.any():  # a vision encoder takes no empty batch
            pixels, points = close_ups[wanted].split([CROP_VALUES, 2], 1)
            tokens = backbone.see(pixels.view(-1, CROP, CROP, 3), 1, 1)[:, 0]
            traits[wanted] = self.read(torch.cat([self.norm(tokens), 4 * points], 1))
        return tuple(traits.split(self.counts, 2))

    @torch.no_grad()
    def scene(self, backbone: VisionLanguageBackbone, close_ups: Tensor, scene: Tensor) -> Tensor:
        """Return `scene` with the sizes, colours and shapes that it sees itself. Of what lies in a
        bin, only that is told."""
        bins = scene[..., SIZE + sum(self.counts) :]
        loose = (scene[..., PRESENT] > 0) & (bins.sum(2) < 0.5)
        size, *kinds = self(backbone, close_ups, loose)
        seen = torch.cat([size, *(one.softmax(2) for one in kinds)], 2) * loose[..., None]
        return torch.cat([scene[..., :SIZE], seen, bins.round()], 2)


class ObjectTokens(nn.Module):
    """An object's token has the embeddings of its letter and of the words that it seems to answer
    to. A learned one tells its size, its place, its bin, and whether it is the last."""

    def __init__(
        self, backbone: VisionLanguageBackbone, names: list[str], letters: str, bins: int
    ) -> None:
        super().__init__()
        self.names, self.letters = (
            nn.Buffer(backbone.embed_words([f" {word}" for word in words]), persistent=False)
            for words in (names, letters)
        )
        self._spread, self._counts = backbone.spread, [SIZE + 1, len(names), bins]
        self.state = nn.Linear(SIZE + 2 + bins, backbone.width)

    def forward(self, scene: Tensor) -> Tensor:
        measures, kinds, bins = scene.split(self._counts, 2)
        is_last = 1 - F.pad(scene[:, 1:, PRESENT, None], (0, 0, 0, 1))
        own = self._spread * self.state(torch.cat([measures, 3 * bins, 3 * is_last], 2))
        tokens: Tensor = own + kinds @ self.names + self.letters[: scene.shape[1]]
        return tokens
