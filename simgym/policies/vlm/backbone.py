"""One interface to a vision-language model of any family."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from simgym.devices import has_bfloat16
from simgym.errors import UserError
from simgym.policies.backbones import Backbone, needed, pixel_statistics

from .families import FAMILIES
from .layers import ADAPTER, PROJECTIONS, Layer, Packing, Run
from .settings import BackboneSettings

_OPENING = "<|im_start|>"
"""Both families begin every prompt with it, and their attention rests there."""


class VisionLanguageBackbone(Backbone):
    """Frozen but for its `adapters`, which are all that its `state_dict` has.

    A prompt is a row of embeddings, which `see`, `opened` and `embed` give.
    """

    stored_as = torch.bfloat16

    def __init__(self, known: Mapping[str, Any], settings: BackboneSettings) -> None:
        assert settings.backbone
        self._settings, peft = settings, needed("peft")
        super().__init__(settings.backbone, known)
        self._family = FAMILIES[self.network.config.model_type](self.network)
        text = self._family.text
        is_rounded = has_bfloat16() or torch.cuda.is_available()
        if not {"float32": False, "bfloat16": True}.get(settings.precision, is_rounded):
            self.network.float()
        names = [name for group in PROJECTIONS.values() for name in group]
        rank = settings.lora_rank
        peft.inject_adapter_in_model(
            peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=names), text, ADAPTER
        )
        self.adapters = nn.ModuleList(_adapters_of(layer, names) for layer in text.layers).float()
        """Under names of their own, since releases of `transformers` change theirs."""
        self._layers = list(map(Layer.of, text.layers))
        self._compiled: dict[tuple[int, int], Run] = {}
        self._last_adapter = [*self.adapters.parameters()][-1:]

        self.width: int = text.config.hidden_size
        size = text.layers[0].self_attn.head_dim
        self.cache_shape = 2 * len(text.layers), text.config.num_key_value_heads, 0, size
        self.spread = float(text.embed_tokens.weight[:4096].float().std())
        """The standard deviation of the embeddings' values."""
        self._signs = nn.Buffer(
            torch.tensor([-1.0, 1.0]).repeat_interleave(size // 2), persistent=False
        )
        self._opening = nn.Buffer(self.embed_words([_OPENING], special=True), persistent=False)
        self.register_load_state_dict_post_hook(_compile)  # type: ignore[no-untyped-call]

    def _kind(self, transformers: Any, name: str, config: Any) -> Any:
        if not (family := FAMILIES.get(config.model_type)):
            raise UserError(
                f"policy.backbone: {name} is a {config.model_type} model. Give a SmolVLM or a "
                "Qwen2.5-VL, such as HuggingFaceTB/SmolVLM-256M-Instruct."
            )
        text, settings = config.text_config, self._settings
        for key, part, depth_key in (
            ("backbone_layers", text, "num_hidden_layers"),
            ("vision_layers", config.vision_config, family.depth_key),
        ):
            depth = getattr(part, depth_key)
            if (wanted := getattr(settings, key) or depth) > depth:
                raise UserError(f"policy.{key} is {wanted}, but {name} has only {depth}.")
            setattr(part, depth_key, wanted)
        if kinds := getattr(text, "layer_types", None):
            text.layer_types = kinds[: settings.backbone_layers]
        return transformers.MODEL_MAPPING[type(config)]

    def _load_processor(self, transformers: Any, name: str, revision: str | None) -> None:
        self._tokeniser = transformers.AutoTokenizer.from_pretrained(
            name, revision=revision, trust_remote_code=False
        )
        self.mean, self.deviation = pixel_statistics(transformers, name, revision)

    @property
    def cell(self) -> int:
        """The side in pixels of the square that becomes one token."""
        return self._family.cell

    def tokenise(self, text: str, special: bool = False) -> list[int]:
        """Return the tokens of `text`. Unless `special`, one such as `<image>` is only letters."""
        options = {"add_special_tokens": False, "split_special_tokens": not special}
        return list(self._tokeniser.encode(text, **options))

    def spell(self, token: int) -> str:
        """Return a token's text."""
        return str(self._tokeniser.decode([token]))

    def embed(self, tokens: Tensor) -> Tensor:
        """Return the embeddings [..., width] of `tokens`."""
        return F.embedding(tokens, self._family.text.embed_tokens.weight).float()

    def embed_words(self, words: Sequence[str], special: bool = False) -> Tensor:
        """Return for each of `words` the mean of its tokens' embeddings [words, width]."""
        each = (torch.tensor(self.tokenise(word or " ", special)) for word in words)
        return torch.stack([self.embed(tokens).mean(0) for tokens in each])

    @torch.no_grad()
    def see(self, images: Tensor, rows: int, columns: int) -> Tensor:
        """Stretch `images` [batch, height, width, 3], of 0 to 255, to so many cells. Return their
        tokens [batch, rows x columns, width]."""
        pixels = ((images - self.mean) / self.deviation).permute(0, 3, 1, 2)
        size = rows * self.cell, columns * self.cell
        pixels = F.interpolate(pixels, size, mode="bilinear", antialias=True)
        return self._family.see(pixels.to(self.network.dtype)).float()

    def opened(self, tokens: Tensor) -> Tensor:
        """Return `tokens` [batch, tokens, width] as the beginning of a prompt."""
        return torch.cat([self._opening.expand(len(tokens), 1, -1), tokens], 1)

    def forward(
        self,
        inputs: Tensor,
        positions: Tensor,
        cache: Sequence[Tensor],
        bias: Tensor,
        real: Tensor | None = None,
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the last layer's states of `inputs` [batch, new, width], and their cache.

        Args:
            positions: [batch or 1, new]
            cache: Each layer's keys and values in turn, or nothing.
            bias: [new, cached + new] or [batch, 1, new, cached + new], on the attention.
            real: [batch, new], false for padding. In training, that takes no products.
        """
        cosines, sines = self._family.text.rotary_emb(inputs, positions)
        turns, kept = (cosines[:, None], sines[:, None] * self._signs), []
        if self._is_compiled and not torch.is_grad_enabled():
            return self._inference()(inputs, turns, cache, bias)
        packing = Packing(real)
        states = packing.pack(inputs)
        for index, layer in enumerate(self._layers):
            states, *own = layer(states, turns, cache[2 * index : 2 * index + 2], bias, packing)
            kept += own
        return packing.spread(states), kept

    @property
    def _is_compiled(self) -> bool:
        return self._signs.is_cpu and self._settings.precision != "bfloat16"

    @torch.no_grad()
    def _inference(self) -> Run:
        """It is compiled anew once the adapters have changed."""
        key = self._last_adapter[0]._version, torch.get_num_threads()
        if key not in self._compiled:
            from .inference import compiled  # ONNX is slow to import

            in_bytes = self._settings.precision != "float32"
            self._compiled = {key: compiled(self._family.text.layers, in_bytes, key[1])}
        return self._compiled[key]


def _compile(backbone: VisionLanguageBackbone, _: Any) -> None:
    """Else a loaded policy's first answer would be a second late."""
    if backbone._is_compiled:
        backbone._inference()


def _adapters_of(layer: Any, names: Sequence[str]) -> nn.ModuleDict:
    found = nn.ModuleDict()
    for name in names:
        projection = layer.get_submodule(name)
        pair = projection.lora_A[ADAPTER], projection.lora_B[ADAPTER]
        found[name.rpartition(".")[2]] = nn.ModuleList(pair)
    return found
