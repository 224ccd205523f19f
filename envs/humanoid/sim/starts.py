"""Where episodes start: at the frames that a reset asks for, or at sampled ones."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ..motions.clip import Clip
from .reel import Reel
from .sampling import StartSampler
from .state import Episodes, Reference


class Starts:
    """Chooses rows of a `reference`, which has the plain `clips` and then those of any `reel`."""

    def __init__(
        self, clips: Sequence[Clip], reference: Reference, reel: Reel | None, manner: str
    ) -> None:
        """`manner` is the setting `start`."""
        self.sampler = StartSampler([len(clip.qpos) for clip in clips])
        self._reference, self._reel, self._manner = reference, reel, manner

    def forget(self) -> None:
        """Clear the counts of failures."""
        self.sampler.counts[:] = 0
        if self._reel:
            self._reel.forget()

    def sampled(self, ids: Array, random: np.random.Generator) -> Array:
        """Draw a row for each of the envs `ids`."""
        if not self._reel:
            return self.sampler.sample(len(ids), random)
        rows, is_plain = self._reel.starts(ids, random), ids < self._reel.first_env
        rows[is_plain] = self.sampler.sample(is_plain.sum(), random)
        return self._reference.clip_start[rows] if self._manner == "first" else rows

    def requested(
        self, count: int, given: Mapping[str, list[Any]], random: np.random.Generator
    ) -> Array:
        """Return the `count` rows that the reset options `clip` and `frame` ask for, if `given`."""
        if not (clips := len(self.sampler.clip_starts)):
            raise UserError("An env with augment=True plays no clip as it is. Give it no options.")

        def per_env(key: str, counts: Array | int, default: Array | int) -> Array:
            if key not in given:
                return np.broadcast_to(default, count)
            if (values := np.array(given[key])).dtype.kind not in "iu":
                raise UserError(f"The reset option {key!r} must be one index, or one an env.")
            if ((values < 0) | (values >= counts)).any():
                raise UserError(f"The reset option {key!r} must be from 0 to {np.min(counts) - 1}.")
            return values.astype(np.int64)

        first = self.sampler.clip_starts[per_env("clip", clips, random.integers(clips, size=count))]
        rows: Array = first + per_env("frame", self._reference.clip_end[first] - first, 0)
        return rows

    def record(self, episodes: Episodes, ended: Array, failed: Array) -> None:
        """Count the episodes of the mask `ended`, and the failures of the mask `failed`."""
        if self._reel:
            self._reel.blame(failed, episodes)
            ended, failed = (m & (episodes.start < self._reel.first_row) for m in (ended, failed))
        if self._manner == "adaptive":
            self.sampler.record(ended, episodes.start, episodes.frame, failed)
