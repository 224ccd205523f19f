"""When an episode has succeeded or failed, and its metrics."""

import math
from typing import NamedTuple, Self

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import put, squared_distance, vec
from simgym.utils.arrays import Array

from .model import geometry as g
from .model.objects import EMPTY
from .sim.control import FINGER
from .sim.state import Scene, has_belt, is_present, object_slots, position_of
from .sim.task_state import Situation, is_pending

FAILURES = ("", "wrong_bin", "wrong_object", "lost", "missed", "collision", "timeout", "diverged")
_, WRONG_BIN, WRONG_OBJECT, LOST, MISSED, COLLISION, TIMEOUT, DIVERGED = range(len(FAILURES))
METRICS = ("reached", "lifted", "placed", "empty_grasps", "slip_mm", "seconds")
_REACHED, _LIFTED, _PLACED, _EMPTY_GRASPS, _SLIP, _SECONDS = range(len(METRICS))
REACH_DISTANCE, LIFT_HEIGHT = 0.03, 0.05
_BEYOND_REACH = 0.025


class Record(NamedTuple):
    """Each env's episode so far."""

    metrics: Array
    failure: Array
    success: Array
    held: Array
    """The slot that was held after the last step."""
    first_grip: Array
    """Where it was in the tool's frame when it was first held."""
    shut: Array
    """Whether the fingers had met."""

    @classmethod
    def empty(cls, envs: int) -> Self:
        number, flag = np.zeros(envs, np.int64), np.zeros(envs, bool)
        metrics, grip = np.zeros((envs, len(METRICS))), np.zeros((envs, 3))
        return cls(metrics, number, flag, number.copy(), grip, flag.copy())

    def clear(self, ids: Array) -> None:
        for array in self:
            array[ids] = 0
        self.held[ids] = EMPTY


@kernel
def judge(ids: Array, scene: Scene, now: Situation, qpos: Array, record: Record) -> None:
    """Bring the records of `ids` up to date after a step. A failure that is set stands."""
    for env in ids:
        wanted = placed = 0
        for slot in range(object_slots(scene)):
            wanted += scene.goal[env, slot] != EMPTY
            placed += now.settled[env, slot] and now.over[env, slot] == scene.goal[env, slot]
            if not record.failure[env] and is_present(scene, env, slot):
                record.failure[env] = _fault(scene, now, env, slot, qpos[env])
        record.success[env] = placed == wanted and not record.failure[env]
        record.metrics[env, _PLACED] = placed / wanted
        record.metrics[env, _SECONDS] += g.CONTROL_DT
        _measure(scene, now, env, qpos[env], record)


@kernel
def _fault(scene: Scene, now: Situation, env: int, slot: int, qpos: Array) -> int:
    if now.settled[env, slot] and now.over[env, slot] != scene.goal[env, slot]:
        return WRONG_OBJECT if scene.goal[env, slot] == EMPTY else WRONG_BIN
    if is_pending(scene, now, env, slot) and now.held[env] != slot:
        x, y, _ = position_of(qpos, slot)
        outside_x = max(g.REACH_LOW[0] - x, x - g.REACH_HIGH[0]) > _BEYOND_REACH
        outside_y = max(g.REACH_LOW[1] - y, y - g.REACH_HIGH[1]) > _BEYOND_REACH
        if has_belt(scene, env) and abs(x - g.BELT_X) < g.BELT_HALF_WIDTH:
            return MISSED if outside_y and y > 0.0 else 0
        return LOST if outside_x or outside_y else 0
    return 0


@kernel
def _measure(scene: Scene, now: Situation, env: int, qpos: Array, record: Record) -> None:
    metrics, slot, held = record.metrics[env], now.target[env], now.held[env]
    if slot != EMPTY and scene.goal[env, slot] != EMPTY:
        point = position_of(qpos, slot)
        if squared_distance(point, vec(now.hand[env], 0)) < REACH_DISTANCE**2:
            metrics[_REACHED] = 1.0
        rest = scene.half_height[env, slot] + g.BELT_TOP * has_belt(scene, env)
        if held == slot and point[2] > rest + LIFT_HEIGHT:
            metrics[_LIFTED] = 1.0
    if held != record.held[env]:
        record.held[env] = held
        put(record.first_grip[env], 0, vec(now.grip[env], 0))
    slip = math.sqrt(squared_distance(vec(now.grip[env], 0), vec(record.first_grip[env], 0)))
    metrics[_SLIP] = max(metrics[_SLIP], 1000 * slip)
    shut = qpos[FINGER] < 0.007
    metrics[_EMPTY_GRASPS] += shut and not record.shut[env] and now.hand[env, 2] < 0.08
    record.shut[env] = shut
