"""What differs from one family of vision-language models to another: where its parts are, and how
its vision encoder takes pixels. Their text layers are alike."""

from typing import Any

import torch
from torch import Tensor


class Family:
    """Wraps a model of `transformers`, without owning its weights."""

    depth_key: str
    """The vision encoder's number of layers, in its configuration."""
    cell: int
    """The side in pixels of the square that becomes one token."""
    text: Any

    def __init__(self, network: Any) -> None:
        self._network = network

    def see(self, pixels: Tensor) -> Tensor:
        """From normalised `pixels` [batch, 3, height, width] of whole cells, to a token for each
        [batch, cells, width], row by row."""
        raise NotImplementedError


class SmolVlm(Family):
    """SmolVLM, and Idefics 3."""

    depth_key = "num_hidden_layers"

    def __init__(self, network: Any) -> None:
        super().__init__(network)
        config, self.text = network.config, network.text_model
        self._patch, self._merged = config.vision_config.patch_size, config.scale_factor
        self.cell = self._patch * self._merged

    def see(self, pixels: Tensor) -> Tensor:
        patches = self._network.vision_model(pixels).last_hidden_state
        # The connector's own shuffle takes only squares.
        rows, side = pixels.shape[2] // self.cell, self._merged
        cells = patches.unflatten(1, (rows, side, -1, side)).transpose(2, 3).flatten(3)
        tokens: Tensor = self._network.connector.modality_projection(cells.flatten(1, 2))
        return tokens


class QwenVl(Family):
    """Qwen2.5-VL."""

    depth_key = "depth"

    def __init__(self, network: Any) -> None:
        super().__init__(network)
        self._vision, self.text = network.config.vision_config, network.language_model
        self.cell = self._vision.patch_size * self._vision.spatial_merge_size

    def see(self, pixels: Tensor) -> Tensor:
        batch, _, height, width = pixels.shape
        patch, side = self._vision.patch_size, self._vision.spatial_merge_size
        cut = pixels.unflatten(3, (-1, side, patch)).unflatten(2, (-1, side, patch))
        # Each cell's patches are neighbours, and a still image fills all of a patch's frames.
        patches = cut.permute(0, 2, 5, 3, 6, 1, 4, 7).flatten(0, 4)[:, :, None]
        patches = patches.expand(-1, -1, self._vision.temporal_patch_size, -1, -1).flatten(1)
        grids = torch.tensor([[1, height // patch, width // patch]] * batch, device=pixels.device)
        tokens: Tensor = self._network.visual(patches, grid_thw=grids).pooler_output
        return tokens.view(batch, -1, tokens.shape[1])


FAMILIES: dict[str, type[Family]] = {"idefics3": SmolVlm, "smolvlm": SmolVlm, "qwen2_5_vl": QwenVl}
"""By the `model_type` of a configuration."""
