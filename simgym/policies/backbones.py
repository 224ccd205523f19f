"""Pretrained networks, which are loaded by name through `transformers` and are never stored."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from simgym.errors import UserError


class VisionBackbone(nn.Module):
    """A frozen network from images [batch, height, width, 3], of 0 to 255, to its last maps.

    Its `state_dict` is empty. `identity` is what a checkpoint keeps in place of the weights: their
    "sha256", and their "revision" on the Hub. Given that as `known`, it loads the same or refuses.
    """

    def __init__(self, name: str, known: Mapping[str, Any]) -> None:
        super().__init__()
        self.network, pixels, revision = _load(name, known.get("revision"))
        self.network.requires_grad_(False).eval()
        self.identity = {"revision": revision, "sha256": _digest(self.network)}
        if known and known["sha256"] != self.identity["sha256"]:
            raise UserError(
                f"policy.backbone: {name} has other weights than the policy was trained on."
            )
        mean, deviation = (255 * torch.tensor(pixels[key]) for key in ("image_mean", "image_std"))
        self.mean, self.deviation = (nn.Buffer(one, persistent=False) for one in (mean, deviation))
        self.register_state_dict_post_hook(_leave_out)  # type: ignore[no-untyped-call]
        self.register_load_state_dict_pre_hook(_keep_own)  # type: ignore[no-untyped-call]

    def train(self, mode: bool = True) -> Self:
        """Its normalisation keeps the statistics that it came with."""
        return super().train(False)

    def forward(self, images: Tensor) -> Tensor:
        pixels = ((images - self.mean) / self.deviation).permute(0, 3, 1, 2)
        maps: Tensor = self.network(pixels).feature_maps[-1]
        return maps


def _load(name: str, revision: str | None) -> tuple[nn.Module, dict[str, Any], str | None]:
    """Return the network, the settings of its image processor, and its commit if it has one."""
    try:
        import transformers
    except ImportError:
        raise UserError(
            "policy.backbone needs transformers. Run this in simgym's folder: "
            "pip install '.[backbone]'"
        ) from None
    transformers.logging.set_verbosity_error()  # it lists the weights of an unused classifier
    transformers.logging.disable_progress_bar()
    try:
        folder = Path(transformers.utils.cached_file(name, "config.json", revision=revision)).parent
        # The Hub's cache names a folder after its commit.
        revision = None if Path(name).is_dir() else folder.name
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        # `AutoBackbone` would ask the Hub, even about a folder.
        if kind := transformers.MODEL_FOR_BACKBONE_MAPPING.get(type(config), None):
            options = {"use_safetensors": True, "dtype": torch.float32, "output_loading_info": True}
            network, found = kind.from_pretrained(name, revision=revision, **options)
            processor = transformers.ImageProcessingMixin
            pixels, _ = processor.get_image_processor_dict(name, revision=revision)
    except (ImportError, OSError, TypeError, ValueError) as error:
        raise UserError(
            f"policy.backbone: cannot load {name} ({str(error).strip():.300}). With no network, "
            f"first run `hf download {name}` where there is one."
        ) from None
    if not kind:
        raise UserError(
            f"policy.backbone: {name} is a {config.model_type} model, which gives no feature maps. "
            "Give a vision backbone, such as microsoft/resnet-18."
        )
    if missing := sorted(found["missing_keys"]):
        raise UserError(f"policy.backbone: {name} lacks the weights {missing[0]}.")
    return network, pixels, revision


def _digest(network: nn.Module) -> str:
    """The names are left out, since releases of `transformers` change them."""
    each = (hashlib.sha256(one.numpy().tobytes()) for one in network.parameters())
    return hashlib.sha256(b"".join(sorted(one.digest() for one in each))).hexdigest()


def _leave_out(_: nn.Module, state: dict[str, Tensor], prefix: str, __: Any) -> None:
    for name in [name for name in state if name.startswith(prefix)]:
        del state[name]


def _keep_own(module: Any, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    state.update(module.network.state_dict(prefix=f"{prefix}network."))
