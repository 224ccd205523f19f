"""The statistics of `stats.json`, by which LeRobot's policies normalise their inputs."""

from typing import Any

import numpy as np

from simgym.lerobot.names import is_image
from simgym.utils.arrays import Array

_QUANTILES = (1, 10, 50, 90, 99)
_SAMPLE_ROWS = 4096


class Statistics:
    """Of one column, in bounded memory. Quantiles come from an even sample of its rows.

    An image's are for each channel, from 0 to 1, over every fourth row and column of pixels.
    """

    def __init__(self) -> None:
        self._frames = self._rows = 0
        self._mean: Any = 0.0
        self._squares: Any = 0.0
        self._low: Any = np.inf
        self._high: Any = -np.inf
        self._sample: list[Array] = []
        self._stride = 1

    def add(self, frames: Array) -> None:
        self._frames += len(frames)
        if is_image(frames):
            rows = frames[:, ::4, ::4].reshape(-1, 3, 1, 1) / 255
        else:
            rows = frames.astype(np.float64).reshape(len(frames), *frames.shape[1:] or (1,))
        total, mean = self._rows + len(rows), rows.mean(0)
        between = (mean - self._mean) ** 2 * self._rows * len(rows) / total
        self._squares = self._squares + rows.var(0) * len(rows) + between
        self._mean = self._mean + (mean - self._mean) * len(rows) / total
        self._low = np.minimum(self._low, rows.min(0))
        self._high = np.maximum(self._high, rows.max(0))
        self._sample.append(rows[-self._rows % self._stride :: self._stride].copy())
        self._rows = total
        while total > self._stride * _SAMPLE_ROWS:  # an odd stride meets every column of pixels
            self._sample, self._stride = [np.concatenate(self._sample)[::3]], 3 * self._stride

    def to_json(self) -> dict[str, Any]:
        quantiles = np.percentile(np.concatenate(self._sample), _QUANTILES, axis=0)
        found = {"min": self._low, "max": self._high, "mean": self._mean}
        found |= {"std": np.sqrt(self._squares / self._rows), "count": np.array([self._frames])}
        found |= {f"q{share:02}": row for share, row in zip(_QUANTILES, quantiles, strict=True)}
        return {name: values.tolist() for name, values in found.items()}
