"""Each episode's statistics: its metrics, and whether it has succeeded."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import put, squared_distance, vec
from simgym.utils.arrays import Array

from .model.geometry import CONTROL_DT
from .model.objects import EMPTY, MAX_OBJECTS
from .sim.state import ArmScene, is_on_belt, is_present, object_slots, position_of
from .sim.task_state import TaskState, is_pending
from .terminations import LOST, MISSED, failure_code, lost, missed

EPISODE_METRICS = ("reached", "lifted", "placed", "empty_grasps", "slip_mm", "seconds")
_REACHED, _LIFTED, _PLACED, _EMPTY_GRASPS, _SLIP, _SECONDS = range(len(EPISODE_METRICS))
TALLIES = ("picks_per_minute", "drops", "wrong_bins", "missed")
"""They are counted in all, and then for each kind of object."""
_PICKS, _DROPS, _WRONG_BINS, _MISSED = range(len(TALLIES))
REACH_DISTANCE, LIFT_HEIGHT = 0.03, 0.05


def metric_names(kinds: Sequence[str]) -> tuple[str, ...]:
    """Return the names of all metrics, in a cell with these `kinds` of object."""
    return (*EPISODE_METRICS, *TALLIES, *(f"{name}/{kind}" for kind in kinds for name in TALLIES))


class EpisodeStatistics(NamedTuple):
    """Each env's episode so far. Snapshots hold the fields by name, under `record/`."""

    metrics: Array
    """The values [envs, 6] of `EPISODE_METRICS`."""
    failure: Array
    """The failure code [envs], as `terminations.FAILURES` names it."""
    success: Array
    held: Array
    """The slot [envs] that was held after the last step."""
    first_grip: Array
    """Where that object was when it was first held: [envs, 3], in metres in the tool's frame."""
    shut: Array
    """Whether the fingers had met after the last step."""
    tallies: Array
    """The values [envs, 1 + kinds, 4] of `TALLIES`."""
    carried: Array
    """Whether each object [envs, objects] has been lifted, and has not come down since."""

    @classmethod
    def empty(cls, envs: int, kinds: int) -> Self:
        """Allocate the arrays for `envs` envs with so many `kinds` of object."""
        number, flag = np.zeros(envs, np.int64), np.zeros(envs, bool)
        metrics, grip = np.zeros((envs, len(EPISODE_METRICS))), np.zeros((envs, 3))
        counts = np.zeros((envs, 1 + kinds, len(TALLIES))), np.zeros((envs, MAX_OBJECTS), bool)
        return cls(metrics, number, flag, number.copy(), grip, flag.copy(), *counts)

    def values(self) -> Array:
        """Return the values [metrics, envs] of `metric_names`, in a new array."""
        return np.vstack([self.metrics.T, self.tallies.reshape(len(self.tallies), -1).T])

    def clear(self, ids: Array) -> None:
        """Begin new episodes in the envs `ids`."""
        for array in self:
            array[ids] = 0
        self.held[ids] = EMPTY


@kernel
def update_statistics(
    ids: Array,
    scene: ArmScene,
    now: TaskState,
    qpos: Array,
    contacts: Array,
    limits: Array,
    out: EpisodeStatistics,
) -> None:
    """Update the statistics of the envs `ids` after a step. A failure that is set stands.

    `contacts` has a row for each of `ids`. See `failure_code` for it and for `limits`.
    """
    dims = scene.dims
    for row, env in enumerate(ids):
        if out.failure[env] <= 0:
            code = failure_code(scene, now, env, qpos[env], contacts[row], limits)
            out.failure[env] = code or out.failure[env]
        metrics, slot, held = out.metrics[env], now.target[env], now.held[env]
        wanted = placed = 0
        for other in range(object_slots(scene)):
            wanted += scene.goal[env, other] != EMPTY
            placed += now.settled[env, other] and now.over[env, other] == scene.goal[env, other]
        out.success[env] = 0 < placed == wanted and not out.failure[env]
        metrics[_PLACED] = placed / max(wanted, 1)
        metrics[_SECONDS] += CONTROL_DT
        _tally(scene, now, env, qpos[env], limits[1], out)

        if slot != EMPTY and scene.goal[env, slot] != EMPTY:
            point = position_of(scene, qpos[env], slot)
            distance = math.sqrt(squared_distance(point, vec(now.tool[env], 0)))
            if distance < REACH_DISTANCE * dims.fine or held == slot:
                metrics[_REACHED] = 1.0
            rest = scene.half_height[env, slot] + scene.dims.belt_top
            if held == slot and point[2] > rest + LIFT_HEIGHT * dims.fine:
                metrics[_LIFTED] = 1.0

        if held != out.held[env]:
            out.held[env] = held
            put(out.first_grip[env], 0, vec(now.grip[env], 0))
        slip = math.sqrt(squared_distance(vec(now.grip[env], 0), vec(out.first_grip[env], 0)))
        metrics[_SLIP] = max(metrics[_SLIP], 1000 * slip)
        shut = qpos[env, dims.joints] < 0.007 * dims.fine and held == EMPTY
        metrics[_EMPTY_GRASPS] += (
            shut and not out.shut[env] and now.tool[env, 2] < 0.08 * dims.fine + dims.raised
        )
        out.shut[env] = shut


@kernel
def _tally(
    scene: ArmScene, now: TaskState, env: int, qpos: Array, limits: Array, out: EpisodeStatistics
) -> None:
    """Count `TALLIES`. Drops add up, and the others follow from where the objects are now."""
    tallies, dims = out.tallies[env], scene.dims
    for row in range(len(tallies)):
        tallies[row, _PICKS] = tallies[row, _WRONG_BINS] = tallies[row, _MISSED] = 0.0
    for slot in range(object_slots(scene)):
        if not is_present(scene, env, slot):
            continue
        point, is_held = position_of(scene, qpos, slot), slot == now.held[env]
        is_up = point[2] > dims.belt_top + scene.half_height[env, slot] + 0.02 * dims.fine
        is_settled, is_right = now.settled[env, slot], now.over[env, slot] == scene.goal[env, slot]
        is_loose = is_pending(scene, now, env, slot) and not is_held and not is_settled
        is_dropped = (
            is_loose and out.carried[env, slot] and not is_up and now.over[env, slot] == EMPTY
        )
        out.carried[env, slot] = is_up and not is_settled and (is_held or out.carried[env, slot])
        if is_on_belt(scene, point):
            is_gone = missed(dims, point) > limits[MISSED]
        else:
            is_gone = lost(dims, point) > limits[LOST]
        for row in (0, 1 + scene.shape[env, slot] - dims.first_shape):
            tallies[row, _PICKS] += (is_settled and is_right) * 60 / out.metrics[env, _SECONDS]
            tallies[row, _DROPS] += is_dropped
            tallies[row, _WRONG_BINS] += is_settled and not is_right
            tallies[row, _MISSED] += is_loose and is_gone
