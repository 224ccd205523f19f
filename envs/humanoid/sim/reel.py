"""A reference that keeps renewing itself with random stretches of a library.

Its rows are the env's plain clips, and then two halves. Episodes start in the newer half, and the
older one is redrawn once they have all left it. So no stretch can be learned by heart, and memory
does not grow with the library.
"""

from collections.abc import Sequence

import numpy as np

from simgym.utils.arrays import Array

from ..model.ground import Ground
from ..model.robot import Robot
from ..motions.clip import FPS, MIN_FRAMES, Clip
from .reference import lay_end_to_end
from .sampling import BIN_FRAMES, LEAD_UP_FRAMES
from .state import Episodes, Reference, RobotArrays
from .stretches import Stretches

_STRETCH_FRAMES = (FPS, 10 * FPS)
_REMEMBERED_VISITS = 12
"""Counts fade once the mean bin has had about this many visits."""
_FIRST_RATE = 0.02
"""The failure rate of a bin that has had no visit."""
_EVEN_SHARE = 0.3
"""The share of stretches that are drawn with no regard to failures."""
_REWOUND_SHARE = 0.7
"""The share of episodes that start where their stretch does."""
_NEAR_BINS, _FEW_FAILURES = 10, 1.0


class Reel:
    """Plays stretches of `library` in `count` envs. If there are `plain` clips too, the first half
    of the envs is left to those."""

    def __init__(
        self,
        plain: Sequence[Clip],
        library: Sequence[Clip],
        robot: Robot,
        count: int,
        seconds: float,
        is_adaptive: bool,
    ) -> None:
        """A stretch lasts `seconds`. With `is_adaptive`, those that often fail come more often."""
        self.stretches = Stretches(library, robot)
        self._is_adaptive, self._count = is_adaptive, count
        self._world = RobotArrays.of(robot), Ground.of()
        self.steps = int(np.clip(seconds * FPS, *_STRETCH_FRAMES))
        """The steps of a stretch. Rows stay as they are for this long after their last episode."""
        self.first_env, self._plain = (count + 1) // 2 * bool(plain), len(plain)
        self.first_row = sum(len(clip.qpos) for clip in plain)
        self._size = max(1, count - self.first_env) * (self.steps + 1)
        laid = lay_end_to_end([clip.qpos for clip in plain or library[:1]], *self._world)
        rows = self.first_row + 2 * self._size
        self.reference = Reference(*(np.zeros((rows, *x.shape[1:]), x.dtype) for x in laid))
        for own, given in zip(self.reference, laid, strict=True):
            own[: self.first_row] = given[: self.first_row]

        bins = len(self.stretches.weights)
        self.state = {
            "reel_clock": np.zeros(1, np.int64),
            "reel_seeds": np.array([1, 0]),
            "reel_weights": np.tile(self.stretches.weights, (2, 1)),
            "reel_counts": np.zeros((2, bins)),
        }
        """The steps taken, each half's seed, which is 0 while it is empty, and its bins' weights,
        and the bins' recent visits and failures."""
        self.editions: dict[int, tuple[int, slice]] = {}
        """For each half that is filled, its seed and the rows in use."""
        self._bins, self._is_unseeded = np.zeros(rows, np.int64), False

    @property
    def _newer(self) -> int:
        return int(self.state["reel_clock"][0] // (2 * self.steps) % 2)

    def forget(self) -> None:
        """Clear the counts. If all envs are now reset together, the reel begins anew."""
        self.state["reel_counts"][:], self._is_unseeded = 0, True

    def starts(self, ids: Array, random: np.random.Generator) -> Array:
        """Draw a row to start at for each of the envs `ids`."""
        if self._is_unseeded and len(ids) == self._count:
            self.state["reel_clock"][:] = self.state["reel_seeds"][:] = 0
            self._renew(random)
        self._is_unseeded = False
        self.fill()
        used = self.editions[self._newer][1]
        rows = random.integers(used.start, used.stop, len(ids))
        is_last = rows == self.reference.clip_end[rows]
        rewound = (random.random(len(ids)) < _REWOUND_SHARE) | is_last
        return np.where(rewound, self.reference.clip_start[rows], rows)

    def tick(self, live: Array, episodes: Episodes, random: np.random.Generator) -> None:
        """Count a step of the envs of the mask `live`, and renew a half if that is due."""
        frames = episodes.frame[live & (episodes.frame >= self.first_row)]
        np.add.at(self.state["reel_counts"][0], self._bins[frames], 1 / BIN_FRAMES)
        self.state["reel_clock"] += 1
        if not self.state["reel_clock"][0] % (2 * self.steps):
            self._renew(random)

    def blame(self, failed: Array, episodes: Episodes) -> None:
        """Count the failures of the mask `failed` against the bins that led up to them."""
        rows = np.maximum(episodes.frame - LEAD_UP_FRAMES, episodes.start)[failed]
        np.add.at(self.state["reel_counts"][1], self._bins[rows[rows >= self.first_row]], 1)

    def _renew(self, random: np.random.Generator) -> None:
        counts, weights = self.state["reel_counts"], self.stretches.weights
        if self._is_adaptive:
            hard = weights * self._worth((counts[1] + _FIRST_RATE) / (counts[0] + 1))
            weights = _EVEN_SHARE * weights / weights.sum() + (1 - _EVEN_SHARE) * hard / hard.sum()
        counts *= min(1, _REMEMBERED_VISITS / (counts[0].mean() + 1e-9))
        self.state["reel_weights"][self._newer] = weights
        self.state["reel_seeds"][self._newer] = random.integers(2, 2**62)

    def _worth(self, rates: Array) -> Array:
        """Return what a start in each bin may teach, given the bins' failure `rates`.

        Failures that are near each other in a clip share one weight. So the one leap that spoils a
        clip comes often, and a clip that fails throughout does not crowd out the others.
        """
        rates, bins, (first, stop) = rates.clip(max=1), np.arange(len(rates)), self.stretches.parts
        sums = np.r_[0, rates.cumsum()]
        near = sums[(bins + _NEAR_BINS).clip(max=stop)] - sums[(bins - _NEAR_BINS).clip(min=first)]
        # A start just before a failure may be too late to avoid it.
        return np.asarray((rates + rates[(bins + 1).clip(max=stop - 1)]) / (near + _FEW_FAILURES))

    def fill(self) -> None:
        """Bring the rows into line with `state`, which a snapshot may have changed."""
        for half, seed in enumerate(self.state["reel_seeds"].tolist()):
            if seed and self.editions.get(half, (0,))[0] != seed:
                self.editions[half] = seed, self._lay(half, np.random.default_rng(seed))

    def _lay(self, half: int, random: np.random.Generator) -> slice:
        bounds, drawn, left = self.state["reel_weights"][half].cumsum(), [], self._size
        while left > 2 * MIN_FRAMES:
            place = bounds[:-1].searchsorted(bounds[-1] * random.random())
            drawn.append(self.stretches.draw(int(place), min(left, self.steps + 1), random))
            left -= len(drawn[-1].qpos)
        laid = lay_end_to_end([one.qpos for one in drawn], *self._world)
        first = self.first_row + half * self._size
        rows = slice(first, first + len(laid.qpos))
        clips = self._plain + np.array([one.clip for one in drawn])[laid.clip]
        moved = {"clip_start": first + laid.clip_start, "clip_end": first + laid.clip_end}
        for own, given in zip(self.reference, laid._replace(clip=clips, **moved), strict=True):
            own[rows] = given
        self._bins[rows] = np.concatenate([one.bins for one in drawn])
        return rows

    def clip_at(self, row: int) -> Clip:
        """Return the stretch that a row is in, under the name of its source."""
        reference = self.reference
        name = self.stretches.clips[reference.clip[row] - self._plain].name
        return Clip(
            name, reference.qpos[reference.clip_start[row] : reference.clip_end[row] + 1].copy()
        )
