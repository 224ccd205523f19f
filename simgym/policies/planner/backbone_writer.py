"""The writer whose layers are those of a pretrained vision-language model."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from simgym.policies.vlm.backbone import VisionLanguageBackbone

from .answer import HIDDEN, Layout
from .settings import PlannerSettings
from .writer import Writer


class _SteadyLinear(nn.Linear):
    """In inference on a CPU, a row's result does not depend on how many rows there are. The
    backbone's rounding would magnify that last bit, and speculation would differ from greedy."""

    def forward(self, inputs: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not inputs.is_cpu:
            return super().forward(inputs)
        return (inputs.double() @ self.weight.double().T).float()


class BackboneWriter(Writer):
    """The image's tokens are the prompt, which every place and every rollout attends to.

    A place is one position, whose input is the mean embedding of its token's text. The small
    writer's inputs are added to that, and its heads read the result.
    """

    def __init__(
        self,
        layout: Layout,
        predictions: int,
        settings: PlannerSettings,
        backbone: VisionLanguageBackbone,
    ) -> None:
        super().__init__(layout, predictions, settings, backbone.cache_shape)
        self.backbone, self._scale = backbone, settings.image_scale
        texts = [f" {word.replace('_', ' ')}" for word in layout.vocabulary]
        self.words = nn.Buffer(backbone.embed_words(texts), persistent=False)
        embed = _SteadyLinear(self.embed.in_features, settings.width, bias=False)
        embed.weight, self.embed = self.embed.weight, embed
        self.widen = _SteadyLinear(settings.width, backbone.width, bias=False)
        self.narrow = nn.Sequential(
            nn.LayerNorm(backbone.width), nn.Linear(backbone.width, settings.width)
        )

    def prompt(self, features: Tensor, *images: Tensor) -> list[Tensor]:
        backbone, (image,) = self.backbone, images
        cells = (max(1, round(self._scale * side / backbone.cell)) for side in image.shape[1:3])
        inputs = backbone.opened(backbone.see(image, *cells))
        places = torch.arange(inputs.shape[1], device=inputs.device)
        _, cache = backbone(inputs, places[None], (), (places > places[:, None]) * HIDDEN)
        return [*cache, *[torch.zeros_like(cache[0])] * self.layout.has_route]

    def _transform(
        self, states: Tensor, before: Tensor, cache: Sequence[Tensor], bias: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        (new, answer), prompt = bias.shape, cache[0].shape[2] + len(bias) - bias.shape[1]
        # In training, the noisy copy follows the clean one, and has the same positions.
        places = torch.arange(answer - new, answer, device=bias.device) % self.layout.length
        inputs = self.words[before] + self.backbone.spread * self.widen(states)
        bias = nn.functional.pad(bias, (prompt, 0))
        outputs, kept = self.backbone(inputs, prompt + places[None], cache, bias)
        return self.narrow(outputs), kept
