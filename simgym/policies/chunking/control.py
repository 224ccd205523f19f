"""What the two policies do around their networks, in numpy, so that an export does the same."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from simgym.policies.base import ChunkedPolicy, RunStage, checked_part
from simgym.utils.arrays import Array, Observation
from simgym.utils.spaces import as_parts

from .settings import ActSettings, ChunkSettings, DiffusionPolicySettings

READS = "network"
"""The entry of a policy's `label_spec` that has the type of each of its "parts", the number of its
"actions", and from its trainer the "seconds" of a step."""
_KINDS = {"uint8": np.uint8, "int64": np.int64, "float32": np.float32}


class ChunkController(ChunkedPolicy):
    """Runs the networks only on the rows that ask. It remembers each row's last chunk, and for how
    many steps the robot went on with the one before while that was computed."""

    def __init__(self, run: RunStage, label_spec: Mapping[str, Any], settings: ChunkSettings):
        self._run, self.label_spec, self._real_time = run, dict(label_spec), settings.real_time
        self._kinds = {name: _KINDS[kind] for name, kind in label_spec[READS]["parts"].items()}
        self._chunk_shape = settings.horizon, int(label_spec[READS]["actions"])
        self.execute, self.has_memory = min(settings.execute, settings.horizon), False
        self._begin(0)

    def _begin(self, batch: int) -> None:
        self._decisions, self._asked_at, self._delays = np.zeros((3, batch), np.int64)
        self._chunks, self._cleans = np.zeros((2, batch, *self._chunk_shape), np.float32)
        """The second has the first in the units of the network, for a policy that needs it."""

    def reset(self, mask: Array) -> None:
        if len(mask) != len(self._decisions):
            self._begin(len(mask))
        self._decisions[mask] = self._delays[mask] = 0

    def decide_for(self, asking: Array, obs: Observation, time: Array) -> Array:
        if len(asking) != len(self._decisions):
            self._begin(len(asking))
        if len(rows := np.flatnonzero(asking)):
            given, kinds = as_parts(obs), self._kinds.items()
            parts = [checked_part(np.asarray(given[k])[rows], k, kind) for k, kind in kinds]
            steps = np.rint(time[rows] / self.label_spec[READS]["seconds"]).astype(np.int64)
            overlap = Overlap(
                steps - self._asked_at[rows], self._delays[rows], self._chunk_shape[0]
            )
            self._asked_at[rows] = steps
            chunks = self._plan(parts, rows, overlap)
            self._chunks[rows] = overlap.blend(chunks, self._chunks[rows])
            self._decisions[rows] += 1
        return self._chunks.copy()

    def join(self, taken: Array, chunk: Array) -> Array:
        self._delays[(self._chunks == chunk).all((1, 2))] = len(taken) * self._real_time
        return super().join(taken, chunk)

    @abstractmethod
    def _plan(self, parts: list[Array], rows: Array, overlap: "Overlap") -> Array:
        """Return the chunks of the batch's `rows`, whose observations `parts` are."""


class Overlap:
    """The soft mask of real-time chunking, for rows whose last chunks began `elapsed` steps ago.

    A new chunk keeps the last one's actions for `delays` steps, and then less and less of them
    until that ends. With no delay it keeps none.
    """

    def __init__(self, elapsed: Array, delays: Array, horizon: int) -> None:
        places, left, delays = np.arange(horizon), horizon - elapsed[:, None], delays[:, None]
        shares = ((left - places) / np.maximum(left - delays + 1, 1)).clip(0, 1)
        self._weights = ((delays > 0) * shares * np.expm1(shares) / np.expm1(1))[..., None]
        self._sources = (elapsed[:, None] + places).clip(0, horizon - 1)[..., None]

    def blend(self, new: Array, last: Array) -> Array:
        """Draw chunks [rows, horizon, action] toward the `last` ones."""
        return np.asarray(new + self._weights * (np.take_along_axis(last, self._sources, 1) - new))


class ActController(ChunkController):
    """Takes ACT's chunk as it is, or averages it with the earlier ones."""

    def __init__(self, run: RunStage, label_spec: Mapping[str, Any], settings: Mapping[str, Any]):
        super().__init__(run, label_spec, own := ActSettings.parse(settings, "policy."))
        self._decay = own.ensembling
        self._ensembles: dict[int, Ensemble] = {}
        if self._decay is not None:
            self.execute, self.has_memory, self._real_time = 1, True, False

    def _plan(self, parts: list[Array], rows: Array, overlap: Overlap) -> Array:
        with self.stage("plan"):
            (chunks,) = self._run("plan", *parts)
        if self._decay is not None:
            for row, chunk in zip(rows.tolist(), chunks, strict=True):
                if not self._decisions[row]:
                    self._ensembles[row] = Ensemble(chunk.shape, self._decay)
                chunk[:] = self._ensembles[row].add(chunk, self._asked_at[row])
        return chunks


class Ensemble:
    """One robot's weighted mean of the chunks that cover each of its next steps."""

    def __init__(self, shape: tuple[int, ...], decay: float) -> None:
        self._totals, self._ratio, self._step = np.zeros((shape[0], shape[1] + 1)), np.exp(decay), 0
        """For each step, the weighted sum of its actions and then that of the weights."""

    def add(self, chunk: Array, step: int) -> Array:
        """Take in a chunk [horizon, action] that begins at `step`, and return the means."""
        kept = self._totals[step - self._step :] if step >= self._step else self._totals[:0]
        totals = np.column_stack([chunk, np.ones(len(chunk))])
        totals[: len(kept)] += self._ratio * kept
        self._totals, self._step = totals, step
        return np.asarray(totals[:, :-1] / totals[:, -1:])


class DiffusionController(ChunkController):
    """Denoises a chunk. A row's noise follows from its count of decisions, so an episode goes the
    same way in any batch."""

    def __init__(self, run: RunStage, label_spec: Mapping[str, Any], settings: Mapping[str, Any]):
        super().__init__(run, label_spec, own := DiffusionPolicySettings.parse(settings, "policy."))
        self._sampling = own.sampling_steps, own.sampler == "dpm"

    def _plan(self, parts: list[Array], rows: Array, overlap: Overlap) -> Array:
        with self.stage("see"):
            condition, anchors = self._run("see", *parts)
        actions = []

        def denoise(noisy: Array, level: float) -> Array:
            levels = np.full((len(rows), 1), level, np.float32)
            inputs = anchors, condition, noisy.astype(np.float32), levels
            clean, action = self._run("denoise", *inputs)
            actions.append(action)
            return np.asarray(overlap.blend(anchors + clean, self._cleans[rows]) - anchors)

        with self.stage("denoise"):
            randoms = map(np.random.default_rng, self._decisions[rows])
            noise = np.stack([one.normal(size=self._chunk_shape) for one in randoms])
            self._cleans[rows] = anchors + sample(denoise, noise, *self._sampling)
        return actions[-1]


def sample(
    denoise: Callable[[Array, float], Array], noise: Array, steps: int, second_order: bool
) -> Array:
    """Turn `noise` into a sample by DDIM or by DPM-Solver++(2M), in `steps` calls of `denoise`.

    That estimates the clean sample from one at a level from 0 to 1. At a level, a sample is
    cos(a) of the clean one plus sin(a) of noise, where a is that share of a right angle.
    """
    levels = np.linspace(1, 0, steps + 1)[:-1]
    signals, spreads = np.cos(levels * np.pi / 2), np.sin(levels * np.pi / 2)
    strides = np.diff(np.log(signals / spreads))
    noisy, clean = noise, denoise(noise, 1.0)
    aim = clean
    for now in range(1, steps):
        noise = (noisy - signals[now - 1] * aim) / spreads[now - 1]
        noisy, before = signals[now] * aim + spreads[now] * noise, clean
        aim = clean = denoise(noisy, levels[now])
        # The first stride is from pure noise and the last to none, so both are infinite.
        if second_order and 1 < now < steps - 1:
            aim = clean + (clean - before) * strides[now] / (2 * strides[now - 1])
    return clean
