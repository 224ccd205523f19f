"""Reading the parts `route` and `delay`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_IN_VIEW = slice(1, 10)
"""The route's points that the image's columns are told of."""


def bearings(cameras: Mapping[str, Any], columns: int) -> Tensor:
    """Return the direction of each of an image's `columns`, in radians to the left."""
    camera, share = np.divmod(np.arange(0.25, columns) / columns * len(cameras["yaws"]), 1)
    within = np.arctan((1 - 2 * share) * math.tan(math.radians(cameras["field"] / 2)))
    return torch.tensor(np.radians(cameras["yaws"])[camera.astype(int)] + within).float()


class RouteEncoder(nn.Module):
    """Gives the route as a vector, and tells each column of the image's cells how near its line of
    sight comes to the route. What is in the way can then be told from what is beside it."""

    def __init__(self, spec: Mapping[str, Any], hidden: int, cells: tuple[int, int] | None) -> None:
        super().__init__()
        ahead = torch.tensor(spec["trajectory"]["route"]).float()
        self.ahead = nn.Buffer(ahead, persistent=False)
        size = 4 * len(ahead) + 3
        self.read = nn.Sequential(nn.Linear(size, hidden), nn.SiLU(), nn.Linear(hidden, hidden))
        if cells:
            columns, channels = cells
            angles = bearings(spec["sightings"], columns)
            self.rays = nn.Buffer(torch.stack([angles.cos(), angles.sin()]), persistent=False)
            self.mark = nn.Linear(len(ahead[_IN_VIEW]), channels, bias=False)
            self.tell = nn.Linear(size, channels, bias=False)
            nn.init.normal_(self.tell.weight, std=0.01)

    def forward(self, route: Tensor, delay: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return a vector [batch, hidden], and what to add to the cells [batch, channels, 1,
        columns]."""
        points, line, minor = route[:, :-2].unflatten(1, (-1, 2)), route[:, -2:-1], route[:, -1:]
        x, y = points.unbind(2)
        sines = (y[:, 1:] - y[:, :-1]) / (self.ahead[1:] - self.ahead[:-1])
        values = [
            4 * (x - self.ahead) / (4 + self.ahead),
            (20 * y / (10 + self.ahead)).asinh(),
            (8 * sines).asinh(),
            (8 * (sines[:, 1:] - sines[:, :-1])).asinh(),
            *((line / 3).asinh() - 2, line / 40 - 1, (line / 2).tanh(), 2 * minor, 5 * delay),
        ]
        known = torch.cat(values, 1)
        if not hasattr(self, "rays"):
            return self.read(known), None
        points = points[:, _IN_VIEW]
        along = points @ self.rays
        aside = points @ torch.stack([-self.rays[1], self.rays[0]])
        nearness = (-((aside / (1.5 + 0.06 * along.abs())) ** 2)).exp() * (along > 0)
        marks = self.mark(nearness.transpose(1, 2)) + self.tell(known)[:, None]
        return self.read(known), marks.transpose(1, 2)[:, :, None]
