"""Reading any observation: its images, its vectors and its instruction."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

import torch
from torch import Tensor, nn

from simgym.errors import UserError
from simgym.policies.backbones import BACKBONE, VisionBackbone
from simgym.policies.layers import convolution
from simgym.policies.parts import PartReader
from simgym.policies.stateful import Tensors
from simgym.utils.spaces import Space, as_parts

from .settings import ChunkSettings

_PATCH = 4
_SHARPNESS = 4.0
"""Scales the scores of key points, so that a few steps let one cell outweigh hundreds."""


def _area_weights(new: int, old: int) -> Tensor:
    """Return how much [new, old] of each new pixel an old one covers."""
    edges, starts = torch.linspace(0, old, new + 1)[:, None], torch.arange(old)
    return (edges - starts).clamp(0, 1).diff(dim=0) * new / old


class Shrinking(nn.Module):
    """Averages images [batch, height, width, channels] down to `shape`, unless they have it."""

    def __init__(self, given: tuple[int, ...], longest: int) -> None:
        super().__init__()
        scale = min(1, longest / max(given[:2]))
        self.shape = *(max(_PATCH, round(scale * side)) for side in given[:2]), given[2]
        self.rows = nn.Buffer(_area_weights(self.shape[0], given[0]), persistent=False)
        self.columns = nn.Buffer(_area_weights(self.shape[1], given[1]), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[1:] == self.shape:
            return images.float()
        lines: Tensor = (self.rows @ images.flatten(2).float()).unflatten(2, images.shape[2:])
        return self.columns @ lines


class Residual(nn.Module):
    """Two convolutions beside the identity. The second starts at zero, so it needs no norm."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (convolution(channels, channels, 3, 1, 1) for _ in range(2))
        nn.init.zeros_(self.second.weight)

    def forward(self, maps: Tensor) -> Tensor:
        summed: Tensor = maps + self.second(self.first(maps.relu()).relu_())
        return summed


class KeyPoints(nn.Module):
    """A spatial softmax, which says where in some maps each of `count` learned features is."""

    def __init__(self, channels: int, grid: Sequence[int], count: int) -> None:
        super().__init__()
        self.features = nn.Parameter(torch.randn(count, channels) / channels**0.5 / _SHARPNESS)
        places = torch.cartesian_prod(*(torch.linspace(-2, 2, side) for side in grid))
        self.places = nn.Buffer(places, persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        scores = maps.permute(0, 2, 3, 1).flatten(1, 2) @ (_SHARPNESS * self.features.T)
        return (scores.transpose(1, 2).softmax(2) @ self.places).flatten(1)


class Camera(nn.Module):
    """A residual network, from a camera's images to each stage's maps [batch, channels, *grid]."""

    def __init__(self, shape: tuple[int, ...], settings: ChunkSettings) -> None:
        super().__init__()
        self.shrinking, channels = Shrinking(shape, settings.image_size), settings.channels
        self.patches = convolution(shape[2], channels[0], _PATCH, _PATCH)
        entries = [nn.Identity(), *(convolution(*pair, 3, 2, 1) for pair in pairwise(channels))]
        self.stages = nn.ModuleList(
            nn.Sequential(entry, *(Residual(size) for _ in range(count)), nn.ReLU(inplace=True))
            for entry, size, count in zip(entries, channels, settings.stage_blocks, strict=True)
        )
        self.shapes = [
            (size, *(math.ceil(side // _PATCH / 2**at) for side in self.shrinking.shape[:2]))
            for at, size in enumerate(channels)
        ]

    def forward(self, images: Tensor) -> list[Tensor]:
        """The first layer reads `images / 64 - 2`, which it is cheaper to do to its weights."""
        weights, pixels = self.patches.weight, self.shrinking(images).permute(0, 3, 1, 2)
        assert self.patches.bias is not None
        biases = self.patches.bias - 2 * weights.sum((1, 2, 3))
        maps = [nn.functional.conv2d(pixels, weights / 64, biases, _PATCH)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class Projection(nn.Module):
    """Takes a `Camera`'s place behind a frozen backbone, whose maps it standardises and narrows."""

    def __init__(self, shape: tuple[int, ...], backbone: nn.Module, settings: ChunkSettings):
        super().__init__()
        self.shrinking = Shrinking(shape, settings.image_size)
        try:
            self.features = tuple(backbone(torch.zeros(1, *self.shrinking.shape)).shape[1:])
        except (RuntimeError, ValueError) as error:
            raise UserError(
                f"policy.backbone cannot read images of shape {self.shrinking.shape}: {error}"
            ) from None
        channels, *grid = self.features
        self.shapes = [(settings.channels[-1], *grid)]
        self.narrow = nn.Linear(channels, settings.channels[-1])

    def forward(self, maps: Tensor) -> list[Tensor]:
        cells = nn.functional.layer_norm(maps.permute(0, 2, 3, 1).float(), self.features[:1])
        return [self.narrow(cells).permute(0, 3, 1, 2)]


class Senses(PartReader):
    """Has a `Camera` for each image, or one backbone and a `Projection` each. Their key points
    and all other parts become one vector."""

    def __init__(self, space: Space, label_spec: Mapping[str, Any], settings: ChunkSettings):
        super().__init__()
        self.sort_parts(space, label_spec)
        shapes = [as_parts(space)[key].shape for key in self.images]
        self.backbone: VisionBackbone | None = None
        if settings.backbone:
            if not shapes:
                raise UserError("policy.backbone is given, but the policy reads no image.")
            self.backbone = VisionBackbone(settings.backbone, label_spec.get(BACKBONE, {}))
        self.cameras = nn.ModuleList(
            Projection(one, self.backbone, settings) if self.backbone else Camera(one, settings)
            for one in shapes
        )
        self.points = nn.ModuleList(
            KeyPoints(channels, grid, settings.key_points)
            for camera in self.each_camera().values()
            for channels, *grid in camera.shapes
        )
        self.size = self.vector_size + 2 * settings.key_points * len(self.points)

    def each_camera(self) -> dict[str, Camera | Projection]:
        """Return the cameras by their parts' names."""
        cameras = (one for one in self.cameras if isinstance(one, Camera | Projection))
        return dict(zip(self.images, cameras, strict=True))

    def read(self, obs: Tensors) -> tuple[Tensor, list[Tensor]]:
        """Return the vector [batch, size], which has the key points, and each camera's last maps.
        With a backbone, a part may hold its features in place of bytes."""
        found = []
        for name, camera in self.each_camera().items():
            encodes = self.backbone if obs[name].dtype == torch.uint8 else None
            found.append(camera(encodes(camera.shrinking(obs[name])) if encodes else obs[name]))
        points = (find(maps) for find, maps in zip(self.points, chain(*found), strict=True))
        return torch.cat([*self.vector(obs), *points], 1), [maps[-1] for maps in found]
