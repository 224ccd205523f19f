"""The convolutions that read the cameras."""

import math
from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn

from simgym.devices import fast_products
from simgym.policies.layers import convolution

PATCH, CELL = 4, 8
"""Pixels from one patch to the next, and from one cell to the next."""
MEASURES = 3
"""A cell's first values are the log of an entity's distance, and its velocity."""
_VALUES = 16
_RARE = -5.0


class Spots(NamedTuple):
    """What each cell of the image holds."""

    traits: Tensor
    """Logits [batch, cells, traits]."""
    values: Tensor
    """[batch, cells, values]"""


def _read_bytes(layer: nn.Conv2d, pixels: Tensor) -> Tensor:
    """Scaling and centring the kernel costs less than doing so to the pixels."""
    assert layer.bias is not None
    kernel = layer.weight / 64
    bias = layer.bias - 100 * kernel.sum((1, 2, 3))
    return torch.conv2d(pixels.permute(0, 3, 1, 2), kernel, bias, layer.stride).relu_()


class Fovea(nn.Module):
    """A closer look at the middle third of the cells, both ways. A person 40 m ahead is one pixel
    wide there, and a kernel that moves by whole patches must learn each place in a patch anew."""

    def __init__(self, grid: tuple[int, ...], frames: int, channels: int) -> None:
        super().__init__()
        (top, bottom), (left, right) = (
            (math.ceil(side / 3), math.ceil(side / 3) + side // 3) for side in grid
        )
        # A cell begins half a patch early, and the first kernel needs one pixel around it.
        self._rows = slice(frames * (CELL * top - 3), frames * (CELL * bottom - 1))
        self._columns = slice(CELL * left - 3, CELL * right - 1)
        self._around = left, grid[1] - right, top, grid[0] - bottom
        self.points = convolution(3, math.ceil(channels / 2), (3 * frames, 3), (frames, 1))
        self.shapes = convolution(self.points.out_channels, channels, 3, 2, 1)
        self.spread = convolution(channels, 2 * channels, 1)

    def forward(self, woven: Tensor) -> Tensor:
        maps = _read_bytes(self.points, woven[:, self._rows, self._columns].contiguous())
        maps = self.spread(nn.functional.max_pool2d(self.shapes(maps), CELL // 2).relu())
        return nn.functional.pad(maps, self._around)


class VisionEncoder(nn.Module):
    """Gives the image's layout, and for each trait the values of the cells that show it.

    Args:
        shape: The image's height and width. `frames` lie one below the other in it.
        body: The size of what else is known, since motion is seen against the ego's.
    """

    def __init__(
        self, shape: tuple[int, int], frames: int, channels: int, traits: int, body: int
    ) -> None:
        super().__init__()
        self.frames, self.traits, wide = frames, traits, 2 * channels
        rows, columns = self.grid = tuple(
            math.ceil(side // PATCH / 2) for side in (shape[0] // frames, shape[1])
        )
        patch = (frames * PATCH, PATCH)
        self.patches = convolution(3, channels, patch, patch)
        self.gather, self.mix = convolution(channels, wide, 3, 2, 1), convolution(wide, wide, 1)
        self.fovea = Fovea(self.grid, frames, channels) if min(self.grid) >= 3 else None
        self.places = nn.Parameter(0.1 * torch.randn(rows * columns, wide))
        self.body = nn.Linear(body, wide, bias=False)
        self.spot = nn.Conv2d(wide, traits + _VALUES, 1)
        self.survey = nn.Sequential(
            convolution(wide, wide, 3, 2, 1),
            nn.ReLU(True),
            convolution(wide, 3 * channels, (math.ceil(rows / 2), 3), (1, 2), (0, 1)),
            nn.ReLU(True),
            nn.Flatten(),
        )
        self.sizes = 3 * channels * math.ceil(columns / 4), traits * (1 + _VALUES)
        nn.init.normal_(self.body.weight, std=0.01)

    def _maps(self, image: Tensor, known: Tensor) -> Tensor:
        # With the frames' rows interleaved, one kernel covers the same patch of them all.
        woven = image.unflatten(1, (self.frames, -1)).transpose(1, 2).flatten(1, 2)
        woven = (
            woven.bfloat16() if torch.is_autocast_enabled("cpu") and woven.is_cpu else woven.float()
        )
        maps = self.gather(_read_bytes(self.patches, woven))
        if self.fovea:
            maps = maps + self.fovea(woven)
        places = self.places.unflatten(0, self.grid).permute(2, 0, 1)
        mixed: Tensor = self.mix((maps + places.to(maps) + known.to(maps)).relu_())
        return mixed.relu_()

    def forward(
        self, image: Tensor, body: Tensor, marks: Tensor | None, rough: bool
    ) -> tuple[Tensor, Tensor, Spots]:
        known = self.body(body)[..., None, None]
        with fast_products() if rough else nullcontext():
            maps = self._maps(image, known if marks is None else known + marks)
            survey = self.survey(maps).float()
        cells = self.spot(maps.float()).permute(0, 2, 3, 1).flatten(1, 2)
        spots = Spots(cells[..., : self.traits] + _RARE, cells[..., self.traits :])
        # The added cell takes the weight where nothing is seen.
        logits = nn.functional.pad(spots.traits.transpose(1, 2), (0, 1), value=-1.0)
        weights = logits.softmax(2)
        found = torch.cat([weights[..., :-1] @ spots.values, 2 - 4 * weights[..., -1:]], 2)
        return survey, found.flatten(1), spots
