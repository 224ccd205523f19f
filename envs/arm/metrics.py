"""Each episode's statistics: its metrics, and whether it has succeeded."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import put, squared_distance, vec
from simgym.utils.arrays import Array

from .model.geometry import CONTROL_DT
from .model.objects import EMPTY
from .sim.state import ArmScene, is_on_belt, is_present, object_slots, position_of
from .sim.task_state import TaskState, is_pending
from .terminations import LOST, MISSED, failure_code, lost, missed

EPISODE_METRICS = ("reached", "lifted", "placed", "empty_grasps", "slip_mm", "seconds")
_REACHED, _LIFTED, _PLACED, _EMPTY_GRASPS, _SLIP, _SECONDS = range(len(EPISODE_METRICS))
TALLIES = ("picks_per_minute", "drops", "wrong_bins", "missed")
"""They are counted in all, and then for each kind of object."""
_PICKS, _DROPS, _WRONG_BINS, _MISSED = range(
    len(EPISODE_METRICS), len(EPISODE_METRICS) + len(TALLIES)
)
_KIND_STRIDE = len(TALLIES)
REACH_DISTANCE, LIFT_HEIGHT = 0.03, 0.05


def metric_names(kinds: Sequence[str]) -> tuple[str, ...]:
    """Return the names of all metrics, in a cell with these `kinds` of object."""
    return (*EPISODE_METRICS, *TALLIES, *(f"{name}/{kind}" for kind in kinds for name in TALLIES))


class EpisodeStatistics(NamedTuple):
    """Each env's episode so far. Snapshots hold the fields by name, under `record/`."""

    metrics: Array
    """The values [envs, metrics] of `metric_names`."""
    failure: Array
    """The failure code [envs], as `terminations.FAILURES` names it."""
    success: Array
    held: Array
    """The slot [envs] that was held after the last step."""
    first_grip: Array
    """Where that object was when it was first held: [envs, 3], in metres in the tool's frame."""
    shut: Array
    """Whether the fingers had met after the last step."""
    carried: Array
    """The slot [envs] that has been lifted and has not come down since, or `EMPTY`."""

    @classmethod
    def empty(cls, envs: int, metric_count: int) -> Self:
        """Allocate the arrays for `envs` envs."""
        number, flag = np.zeros(envs, np.int64), np.zeros(envs, bool)
        metrics, grip = np.zeros((envs, metric_count)), np.zeros((envs, 3))
        return cls(metrics, number, flag, number.copy(), grip, flag.copy(), number.copy())

    def clear(self, ids: Array) -> None:
        """Begin new episodes in the envs `ids`."""
        for array in self:
            array[ids] = 0
        self.held[ids] = self.carried[ids] = EMPTY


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
        out.success[env] = placed == wanted and not out.failure[env]
        metrics[_PLACED] = placed / wanted
        metrics[_SECONDS] += CONTROL_DT
        _tally(scene, now, env, qpos[env], limits[1], out)

        if slot != EMPTY and scene.goal[env, slot] != EMPTY:
            point = position_of(scene, qpos[env], slot)
            if (
                squared_distance(point, vec(now.tool[env], 0)) < (REACH_DISTANCE * dims.fine) ** 2
                or held == slot
            ):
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
def _count(
    scene: ArmScene, env: int, slot: int, metrics: Array, column: int, amount: float
) -> None:
    kind = scene.shape[env, slot] - scene.dims.first_shape
    metrics[column] += amount
    metrics[column + _KIND_STRIDE * (kind + 1)] += amount


@kernel
def _tally(
    scene: ArmScene, now: TaskState, env: int, qpos: Array, limits: Array, out: EpisodeStatistics
) -> None:
    """Count `TALLIES`. Drops add up, and the others follow from where the objects are now."""
    metrics, dims, held, carried = out.metrics[env], scene.dims, now.held[env], out.carried[env]
    for column in range(_PICKS, len(metrics)):
        metrics[column] *= (column - _DROPS) % _KIND_STRIDE == 0
    for slot in range(object_slots(scene)):
        if not is_present(scene, env, slot):
            continue
        point = position_of(scene, qpos, slot)
        is_up = point[2] > dims.belt_top + scene.half_height[env, slot] + 0.02 * dims.fine
        if slot == held and is_up:
            out.carried[env] = slot
        elif slot == carried and (not is_up or now.settled[env, slot]):
            out.carried[env], is_wanted = EMPTY, scene.goal[env, slot] != EMPTY
            _count(
                scene,
                env,
                slot,
                metrics,
                _DROPS,
                is_wanted and slot != held and now.over[env, slot] == EMPTY,
            )
        if now.settled[env, slot]:
            is_right = now.over[env, slot] == scene.goal[env, slot]
            _count(
                scene,
                env,
                slot,
                metrics,
                _PICKS if is_right else _WRONG_BINS,
                60 / metrics[_SECONDS] if is_right else 1.0,
            )
        elif slot != held and is_pending(scene, now, env, slot):
            is_gone = (
                missed(dims, point) > limits[MISSED]
                if is_on_belt(scene, point)
                else lost(dims, point) > limits[LOST]
            )
            _count(scene, env, slot, metrics, _MISSED, is_gone)
