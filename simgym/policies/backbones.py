"""Pretrained networks, which are loaded by name through `transformers` and are never stored."""

import hashlib
import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from simgym.errors import UserError

BACKBONE = "backbone"
"""The entry of a policy's `label_spec` that has its backbone's `identity`."""


class Backbone(nn.Module):
    """A frozen `network`, which its `state_dict` leaves out.

    `identity` is what a checkpoint keeps in place of the weights: their "sha256", and their
    "revision" on the Hub. Given that as `known`, it loads the same or refuses.
    """

    stored_as = torch.float32

    def __init__(self, name: str, known: Mapping[str, Any]) -> None:
        super().__init__()
        transformers, revision = _transformers(), known.get("revision")
        try:
            found = transformers.utils.cached_file(name, "config.json", revision=revision)
            # The Hub's cache names a folder after its commit.
            revision = None if Path(name).is_dir() else Path(found).parent.name
            config = transformers.AutoConfig.from_pretrained(
                Path(found).parent, trust_remote_code=False
            )
            self.network, loaded = self._kind(transformers, name, config).from_pretrained(
                name,
                revision=revision,
                config=config,
                dtype=self.stored_as,
                use_safetensors=True,
                output_loading_info=True,
            )
            self._load_processor(transformers, name, revision)
        except UserError:
            raise
        except (ImportError, OSError, TypeError, ValueError) as error:
            raise UserError(
                f"policy.backbone: cannot load {name} ({str(error).strip():.300}). With no "
                f"network, first run `hf download {name}` where there is one."
            ) from None
        if missing := sorted(key for key in loaded["missing_keys"] if "pooler" not in key):
            raise UserError(f"policy.backbone: {name} lacks the weights {missing[0]}.")
        self._trim()
        self.network.requires_grad_(False).eval()
        self.identity = {"revision": revision, "sha256": _digest(self.network)}
        if known and known["sha256"] != self.identity["sha256"]:
            raise UserError(
                f"policy.backbone: {name} has other weights than the policy was trained on."
            )
        self.register_state_dict_post_hook(_leave_out)  # type: ignore[no-untyped-call]
        self.register_load_state_dict_pre_hook(_keep_own)  # type: ignore[no-untyped-call]

    def _kind(self, transformers: Any, name: str, config: Any) -> Any:
        """Return the class that loads a model of this `config`, or refuse it. It may drop layers
        from `config`."""
        raise NotImplementedError

    def _load_processor(self, transformers: Any, name: str, revision: str | None) -> None:
        raise NotImplementedError

    def _trim(self) -> None:
        """Drop the parts of the network that go unused."""

    def train(self, mode: bool = True) -> Self:
        """Its normalisation keeps the statistics that it came with."""
        return super().train(False)


class VisionBackbone(Backbone):
    """From images [batch, height, width, 3], of 0 to 255, to its last maps."""

    def _kind(self, transformers: Any, name: str, config: Any) -> Any:
        # `AutoBackbone` would ask the Hub, even about a folder.
        if kind := transformers.MODEL_FOR_BACKBONE_MAPPING.get(type(config), None):
            return kind
        raise UserError(
            f"policy.backbone: {name} is a {config.model_type} model, which gives no feature maps. "
            "Give a vision backbone, such as microsoft/resnet-18."
        )

    def _load_processor(self, transformers: Any, name: str, revision: str | None) -> None:
        self.mean, self.deviation = pixel_statistics(transformers, name, revision)

    def forward(self, images: Tensor) -> Tensor:
        pixels = ((images - self.mean) / self.deviation).permute(0, 3, 1, 2)
        maps: Tensor = self.network(pixels).feature_maps[-1]
        return maps


class TextBackbone(Backbone):
    """The first `layers` of an encoder like BERT. A word's features are its tokens' mean, before
    those layers and after them."""

    def __init__(self, name: str, known: Mapping[str, Any], layers: int) -> None:
        self._layers = layers
        super().__init__(name, known)
        self.width: int = 2 * self.network.config.hidden_size

    def _kind(self, transformers: Any, name: str, config: Any) -> Any:
        if config.model_type in ("bert", "roberta", "xlm-roberta"):
            return transformers.MODEL_MAPPING[type(config)]
        raise UserError(
            f"policy.backbone: {name} is a {config.model_type} model. Give a text encoder of the "
            "type bert, roberta or xlm-roberta."
        )

    def _load_processor(self, transformers: Any, name: str, revision: str | None) -> None:
        self._tokeniser = transformers.AutoTokenizer.from_pretrained(
            name, revision=revision, trust_remote_code=False
        )

    def _trim(self) -> None:
        self.network.encoder.layer, self.network.pooler = (
            self.network.encoder.layer[: self._layers],
            None,
        )

    @torch.no_grad()
    def forward(self, texts: list[str], spans: list[list[tuple[int, int]]]) -> Tensor:
        """Return features [texts, at least 2 words, width]. `spans` are each word's characters."""
        limit = self.network.config.max_position_embeddings - 2
        options = {"padding": True, "truncation": True, "max_length": limit, "return_tensors": "np"}
        tokens = self._tokeniser(texts, return_offsets_mapping=True, **options)
        words = np.zeros((len(texts), max(2, *map(len, spans)), 1, 2), np.int64)
        for row, own in zip(words, spans, strict=True):
            row[: len(own)] = np.reshape(own, (-1, 1, 2))
        offsets, device = tokens["offset_mapping"][:, None], self.network.device
        shares = (offsets[..., 0] < words[..., 1]) & (offsets[..., 1] > words[..., 0])
        ids, mask, weights = (
            torch.from_numpy(one).to(device)
            for one in (tokens["input_ids"], tokens["attention_mask"], shares.astype(np.float32))
        )
        states = self.network(ids, mask, output_hidden_states=True).hidden_states
        both = [nn.functional.layer_norm(one, one.shape[2:]) for one in (states[0], states[-1])]
        return nn.functional.normalize(weights, 1, 2) @ torch.cat(both, 2)


def pixel_statistics(transformers: Any, name: str, revision: str | None) -> list[Tensor]:
    """Return, as buffers, the mean and the deviation by which a model normalises bytes."""
    pixels, _ = transformers.ImageProcessingMixin.get_image_processor_dict(name, revision=revision)
    each = (255 * torch.tensor(pixels[key]) for key in ("image_mean", "image_std"))
    return [nn.Buffer(one, persistent=False) for one in each]


def needed(package: str) -> Any:
    """Import a package of the extra `backbone`."""
    try:
        return importlib.import_module(package)
    except ImportError:
        raise UserError(
            f"policy.backbone needs {package}. Run this in simgym's folder: "
            "pip install '.[backbone]'"
        ) from None


def _transformers() -> Any:
    transformers = needed("transformers")
    transformers.logging.set_verbosity_error()  # it lists the weights of an unused classifier
    transformers.logging.disable_progress_bar()
    return transformers


def _digest(network: nn.Module) -> str:
    """The names are left out, since releases of `transformers` change them."""
    each = (
        hashlib.sha256(one.flatten().view(torch.uint8).numpy().data) for one in network.parameters()
    )
    return hashlib.sha256(b"".join(sorted(one.digest() for one in each))).hexdigest()


def _leave_out(_: nn.Module, state: dict[str, Tensor], prefix: str, __: Any) -> None:
    for name in [name for name in state if name.startswith(f"{prefix}network.")]:
        del state[name]


def _keep_own(module: Any, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    state.update(module.network.state_dict(prefix=f"{prefix}network."))
