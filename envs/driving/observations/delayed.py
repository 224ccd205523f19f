"""What the car would have observed part of the way through its last step."""

from collections.abc import Callable, Mapping

import numpy as np

from simgym.latency.schedule import LookBack
from simgym.utils.arrays import Array

from ..model.kinds import ABSENT
from ..model.layouts import moved_into
from ..model.scene import CHANGING, DT, Scene
from ..rendering.cameras import Cameras
from . import vectors

_MOTION = ("x", "y", "cos", "sin", "vx", "vy", "speed")
_FARTHEST = 10.0
"""A user that moves more metres than this in a tick has been put elsewhere."""


class EarlierScene(LookBack):
    """Keeps the ticks on either side of each env's moment, and observes a scene between them."""

    def __init__(self, ago: Array, scenes: Scene, ticks: int, cameras: Cameras | None) -> None:
        super().__init__(ago)
        self._scenes, self._ticks = scenes, ticks
        self._before, self._after, self._between = (scenes.copy() for _ in range(3))
        self._cameras = cameras and cameras.of(self._between)
        self._steps = np.zeros(len(ago), np.int64)
        self.state["steps"] = self._steps
        if self._cameras:
            self.state |= {"frames": self._cameras.frames, "drawn": self._cameras.drawn}

    def move_to(self, scenes: Scene) -> None:
        """Go on with a batch that has more room."""
        self._scenes = scenes
        self._before, self._after, self._between = (
            moved_into(scenes.copy(), old, CHANGING)
            for old in (self._before, self._after, self._between)
        )
        if self._cameras:
            self._cameras.scenes = self._between

    def _moment(self, ids: Array) -> tuple[Array, Array]:
        """The tick of the step in which it lies, and the share of that tick that has gone."""
        return np.divmod((1 - self.ago[ids]) * self._ticks, 1)

    def watch(self, ids: Array, run: Callable[[int, int], None]) -> None:
        """Take a step, of which `run(first, last)` takes those ticks."""
        moments, _ = self._moment(ids)
        for tick in range(self._ticks):
            _copy(self._scenes, self._before, ids[moments == tick])
            run(tick, tick + 1)
            _copy(self._scenes, self._after, ids[moments == tick])

    def observe(self, present: Mapping[str, Array], ids: Array, first: Array) -> dict[str, Array]:
        _copy(self._scenes, self._between, np.setdiff1d(np.arange(len(self.ago)), ids))
        self._interpolate(ids[~first])
        self._begin(ids[first])
        parts = vectors.sense(self._between, not self._cameras, "route" in present)
        if self._cameras and "image" in present:
            self._steps[ids] = np.where(first, 0, self._steps[ids] + 1)
            self._cameras.drawn[:] = self._steps
            self._cameras.drawn[ids] = self._steps[ids] - 1
            parts["image"] = self._cameras.observe(self._steps)
        return {name: now if name == "delay" else parts[name][ids] for name, now in present.items()}

    def _begin(self, ids: Array) -> None:
        """Before an episode, all kept their velocities. The past frames begin from there."""
        _copy(self._scenes, self._between, ids)
        users, seconds = self._between.users, self.ago[ids, None] * self._ticks * DT
        for axis in "xy":
            users[axis][ids] -= seconds * users[f"v{axis}"][ids]

    def _interpolate(self, ids: Array) -> None:
        """What moves lies between the two ticks. All else is as at the nearer one."""
        before, after, between = self._before, self._after, self._between
        _, share = self._moment(ids)
        _copy(before, between, ids[share < 0.5])
        _copy(after, between, ids[share >= 0.5])
        for name in ("heading", "steering", "progress"):
            between.status[name][ids] = _mix(
                before.status[name][ids], after.status[name][ids], share
            )

        old, new, share = before.users[ids], after.users[ids], share[:, None]
        stayed = (old["mode"] != ABSENT) & (new["mode"] != ABSENT)
        stayed &= np.hypot(new["x"] - old["x"], new["y"] - old["y"]) < _FARTHEST
        smooth = dict.fromkeys(_MOTION, stayed)
        smooth |= dict.fromkeys(("s", "d"), stayed & (old["lane"] == new["lane"]))
        smooth |= dict.fromkeys(("gap", "leader_speed"), stayed & (old["leader"] == new["leader"]))
        for name, where in smooth.items():
            mixed = _mix(old[name], new[name], share)
            between.users[name][ids] = np.where(where, mixed, between.users[name][ids])

        # Each state of the ego's past moves back by as much as its present does.
        trail, ahead = after.trail[ids], after.status["tick"][ids] > between.status["tick"][ids]
        for name in trail.dtype.names or ():
            mixed = _mix(np.roll(trail[name], 1, axis=1), trail[name], share)
            between.trail[name][ids] = np.where(ahead[:, None], np.roll(mixed, -1, axis=1), mixed)


def _copy(source: Scene, target: Scene, ids: Array) -> None:
    for name in CHANGING if len(ids) else ():
        getattr(target, name)[ids] = getattr(source, name)[ids]


def _mix(old: Array, new: Array, share: Array) -> Array:
    return np.asarray(old + share * (new - old))
