"""Images as the networks read them. Points in an image run right and down, from -1 to 1."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn

from simgym.devices import fast_products
from simgym.policies.layers import convolution

STRIDE = 4
"""Pixels from one patch to the next."""
CROP = 12
CROP_VALUES = 3 * CROP**2


def planes(image: Tensor) -> Tensor:
    """Scale bytes [batch, height, width, 3] as a convolution takes them."""
    return image.float().mul_(1 / 64).sub_(2).permute(0, 3, 1, 2)


def cell_centres(side: int) -> Tensor:
    """Return the points [side * side, 2] of a square grid, row by row."""
    steps = (2 * torch.arange(side) + 1) / side - 1
    return torch.cartesian_prod(steps, steps).flip(1)


def crops(image: Tensor, points: Tensor) -> Tensor:
    """Do as `tiles_of`, and scale the pixels as a network takes them."""
    return tiles_of(image, points).mul_(1 / 64).sub_(2)


def tiles_of(image: Tensor, points: Tensor) -> Tensor:
    """Cut out pixels [batch, points, CROP_VALUES] around each point. An edge's pixels repeat."""
    side = image.shape[1]
    corner = ((points.detach() + 1) * (side / 2) - CROP / 2).round().long()
    lines = (corner[..., None] + torch.arange(CROP, device=image.device)).clamp(0, side - 1)
    index = (lines[:, :, 1, :, None] * side + lines[:, :, 0, None]).flatten(1)
    found = image.flatten(1, 2).gather(1, index[..., None].expand(-1, -1, 3))
    return found.reshape(-1, points.shape[1], CROP_VALUES).float()


class Convolutions(nn.Sequential):
    """With `is_rounded`, they learn in bfloat16 on a processor that has it."""

    is_rounded = False

    def forward(self, maps: Tensor) -> Tensor:
        with fast_products() if self.is_rounded and torch.is_grad_enabled() else nullcontext():
            maps = super().forward(maps)  # type: ignore[no-untyped-call]
        return maps.float()


def convolutions(*layers: tuple[int, int, int, int], inputs: int = 3) -> Convolutions:
    """Build ReLU convolutions. Each layer is its channels, kernel size, stride and dilation."""
    stack = Convolutions()
    for channels, kernel, stride, dilation in layers:
        padding = 0 if kernel == stride else dilation * (kernel // 2)
        stack.append(convolution(inputs, channels, kernel, stride, padding, dilation))
        stack.append(nn.ReLU(inplace=True))
        inputs = channels
    return stack


def as_cells(maps: Tensor) -> Tensor:
    """Lay feature maps out as [batch, cells, channels]."""
    return maps.permute(0, 2, 3, 1).flatten(1, 2)
