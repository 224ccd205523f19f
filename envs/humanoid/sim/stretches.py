"""Drawing random stretches of a library's clips."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ..model.robot import Robot
from ..motions.clip import FPS, MIN_FRAMES, Clip
from ..motions.library.feasibility import impossible
from ..motions.signals import runs
from ..motions.varying.augmenting import augment, splice
from ..motions.varying.pacing import pace, poses_at
from ..onboard.rotations import inverse, rotate
from .sampling import BIN_FRAMES

_PLAIN_SHARE, _SPLICED_SHARE, _REVERSED_SHARE, _SPEED = 0.3, 0.25, 0.1, 0.15
_SPLICE_TRIES, _SPLICE_GAP = 16, 1.0
_RUNNING = 1.2
"""A clip that ends at more than these m/s, at the G1's size, was cut off, and may be looped."""
_LOOP_BINS, _SHORTEST_LOOP, _LOOP_GAP = 6, 12, 1.5
"""A loop goes back at most this many bins and at least this many frames, to a pose this near."""
_EQUAL_FRAMES = 10 * FPS
"""Shorter clips get as many starts as this many frames do. Runs and jumps are often brief."""


class Stretch(NamedTuple):
    """Poses [frames, nq], the index of the clip that they begin in, and each one's bin."""

    qpos: Array
    clip: int
    bins: Array


class Stretches:
    """The parts of `clips` that a robot can do, in bins of half a second."""

    def __init__(self, clips: Sequence[Clip], robot: Robot) -> None:
        self.clips, self._robot, bins = clips, robot, []
        for index, clip in enumerate(clips):
            sound = (
                ~impossible(clip.qpos, robot) if clip.warnings else np.ones(len(clip.qpos), bool)
            )
            for run in runs(sound):
                starts = range(run.start, run.stop - 2 * MIN_FRAMES, BIN_FRAMES)
                bins += [(index, start, run.stop, start == run.start) for start in starts]
        if not bins:
            raise UserError(
                "None of these motions has a quarter of a second that a robot can do on a flat "
                "floor, so there is nothing to augment or to rehearse. See their warnings."
            )
        self._bins = np.array(bins)
        """[bins, 4]: the clip, the first frame, the end of its sound part, and whether it is the
        first of that."""
        firsts = np.flatnonzero(self._bins[:, 3])
        counts = np.diff(firsts, append=len(bins))
        self.parts = firsts.repeat(counts), (firsts + counts).repeat(counts)
        """For each bin, the first one of its sound part, and the one after the last."""
        lengths = np.array([len(clip.qpos) for clip in clips])[self._bins[:, 0]]
        self.weights = 1 / lengths.clip(max=_EQUAL_FRAMES)
        """[bins]: how often each begins a stretch, if failures are left aside."""

    def draw(self, place: int, frames: int, random: np.random.Generator) -> Stretch:
        """Return at most `frames` poses from the bin `place` on, mostly with random changes."""
        is_plain = random.random() < _PLAIN_SHARE
        speed = 1.0 if is_plain else 1 + random.uniform(-_SPEED, _SPEED)
        is_spliced = not is_plain and random.random() < _SPLICED_SHARE
        cut = int(random.integers(frames // 2, frames)) if is_spliced else frames
        qpos, bins = self._cut(place, cut, speed, random)
        if not is_plain and len(qpos) < cut:
            qpos, bins = self._looped(qpos, bins, cut, speed)
        if is_spliced and (other := self._sequel(qpos, random)) is not None:
            more, more_bins = self._cut(other, frames - len(qpos) + 1, speed)
            qpos, bins = splice(qpos, more), np.r_[bins, more_bins[1:]]
        if not is_plain:
            qpos, sources = (part[:frames] for part in pace(qpos, self._robot, random))
            bins = bins[sources]
        if not is_plain and random.random() < _REVERSED_SHARE:
            qpos, bins = qpos[::-1].copy(), bins[::-1]
        qpos = qpos if is_plain else augment(qpos, self._robot, random)
        qpos = self._robot.mirror(qpos) if random.random() < 0.5 else qpos
        return Stretch(qpos, int(self._bins[bins[0], 0]), bins)

    def _cut(
        self, place: int, frames: int, speed: float, random: np.random.Generator | None = None
    ) -> tuple[Array, Array]:
        """With `random` it begins anywhere in the bin, unless that is a clip's first."""
        clip, start, stop, is_first = self._bins[place]
        room = min(BIN_FRAMES, stop - start - 2 * MIN_FRAMES)
        late = random.integers(room) if random and not is_first else 0
        times = np.arange(late, stop - start - 1 + 1e-9, speed)[:frames]
        qpos, before = poses_at(self.clips[clip].qpos[start:stop], times)
        last = (stop - start - 2 * MIN_FRAMES - 1) // BIN_FRAMES
        return qpos, place + (before // BIN_FRAMES).clip(max=last)

    def _looped(self, qpos: Array, bins: Array, frames: int, speed: float) -> tuple[Array, Array]:
        """Carry a run on to `frames` poses, from where it or its mirror image was most as it ends.
        People cross a capture's floor in a second, so runs would otherwise have few frames."""
        if np.linalg.norm(qpos[-1, :2] - qpos[-2, :2]) * FPS < _RUNNING * self._robot.size:
            return qpos, bins
        first, stop = (bounds[bins[-1]] for bounds in self.parts)
        own, own_bins = self._cut(max(first, stop - _LOOP_BINS), _LOOP_BINS * FPS, speed)
        sides, starts = (own, self._robot.mirror(own)), len(own) - _SHORTEST_LOOP
        if starts < 1:
            return qpos, bins
        marks = np.array([self._marks(one[:starts], one[1 : starts + 1]) for one in sides])
        while len(qpos) < frames:
            gaps = np.linalg.norm(marks - self._marks(qpos[-2:-1], qpos[-1:]), axis=2)
            side, start = np.unravel_index(gaps.argmin(), gaps.shape)
            if gaps[side, start] > _LOOP_GAP:
                break
            qpos = splice(qpos, sides[side][start + 1 :])
            bins = np.r_[bins, own_bins[start + 2 :]]
        return qpos[:frames], bins[:frames]

    def _sequel(self, qpos: Array, random: np.random.Generator) -> int | None:
        """Return the one of a few bins that begins most as `qpos` ends, if any comes near."""
        places = random.integers(len(self._bins), size=_SPLICE_TRIES)
        pairs = [self.clips[clip].qpos[start : start + 2] for clip, start in self._bins[places, :2]]
        marks = self._marks(*np.array([qpos[-2:], *pairs]).swapaxes(0, 1))
        gaps = np.linalg.norm(marks[1:] - marks[0], axis=1)
        return int(places[gaps.argmin()]) if gaps.min() < _SPLICE_GAP else None

    def _marks(self, now: Array, then: Array) -> Array:
        """Describe poses [rows, nq] and the next ones, so that near rows can be joined."""
        to_pelvis, size = inverse(now[:, 3:7]), self._robot.size
        velocity = rotate(to_pelvis, then[:, :3] - now[:, :3]) * FPS / size
        up, soles = rotate(to_pelvis, np.array([0.0, 0, 1])), self._robot.sole_heights(now) / size
        swing = (then[:, 7:] - now[:, 7:]) * FPS / 30
        return np.hstack(
            [2 * velocity, 2 * up, 8 * now[:, 2:3] / size, 10 * soles, now[:, 7:] / 2, swing]
        )
