"""Start frames that favour the parts of a motion where the policy fails."""

import numpy as np

from simgym.jit import kernel
from simgym.utils.arrays import Array

BIN_FRAMES = 25
LEAD_UP_FRAMES = 25
"""A failure is blamed on the frame this far before it, from where it could still be avoided."""
UNIFORM_SHARE = 0.5
FIRST_FRAME_SHARE = 0.05
"""The share of episodes moved to their clip's first frame, where scoring starts."""
MEMORY_EPISODES_PER_BIN = 50


class StartSampler:
    """Draws rows of the reference, in proportion to each half second's recent failure rate."""

    def __init__(self, clip_lengths: list[int]) -> None:
        lengths = np.array(clip_lengths, np.int64)
        self.clip_starts = lengths.cumsum() - lengths
        # An episode needs a frame to step to, so a clip's last frame is no start.
        spans = [
            (start + offset, min(BIN_FRAMES, length - 1 - offset), start)
            for start, length in zip(self.clip_starts, lengths, strict=True)
            for offset in range(0, length - 1, BIN_FRAMES)
        ]
        self._bins = np.array(spans, np.int64).reshape(-1, 3)
        """[bins, 3]: first row, number of rows, and the clip's first row."""
        self._bin_of = self._bins[:, 0].searchsorted(np.arange(lengths.sum()), "right") - 1
        self.counts = np.zeros((2, len(spans)))
        """[2, bins]: recent visits and failures."""

    def record(self, ended: Array, starts: Array, frames: Array, failed: Array) -> None:
        """Count visits for the episodes of the mask `ended`, and failures for the mask `failed`.

        `starts` and `frames` [envs] are the rows of the reference at which they began and ended.
        """
        _record(self.counts, self._bin_of, ended, starts, frames, failed)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Draw `count` rows of the reference to start at."""
        rows = np.empty(count, np.int64)
        _sample(self.counts, self._bins, rng.random((count, 3)), np.empty(len(self._bins)), rows)
        return rows


@kernel
def _record(
    counts: Array, bin_of: Array, ended: Array, starts: Array, frames: Array, failed: Array
) -> None:
    bins = counts.shape[1]
    kept = 1.0
    for env in range(len(ended)):
        if ended[env]:
            kept *= 1 - 1 / (MEMORY_EPISODES_PER_BIN * bins)
            for visited in range(bin_of[starts[env]], bin_of[frames[env]] + 1):
                counts[0, visited] += 1
        if failed[env]:
            counts[1, bin_of[max(frames[env] - LEAD_UP_FRAMES, starts[env])]] += 1
    for i in range(bins):
        counts[0, i] *= kept
        counts[1, i] *= kept


@kernel
def _sample(counts: Array, bins: Array, draws: Array, cumulative: Array, rows: Array) -> None:
    frames = hardness = total = 0.0
    for i in range(len(bins)):
        cumulative[i] = bins[i, 1] * (counts[1, i] + 0.01) / (counts[0, i] + 1)
        frames += bins[i, 1]
        hardness += cumulative[i]
    for i in range(len(bins)):
        total += (
            UNIFORM_SHARE * bins[i, 1] / frames + (1 - UNIFORM_SHARE) * cumulative[i] / hardness
        )
        cumulative[i] = total
    for i in range(len(rows)):
        first, count, clip_start = bins[np.searchsorted(cumulative[:-1], draws[i, 0], "right")]
        rewind = draws[i, 2] < FIRST_FRAME_SHARE
        rows[i] = clip_start if rewind else first + int(draws[i, 1] * count)
