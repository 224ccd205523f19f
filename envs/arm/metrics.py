"""Each episode's statistics: its metrics, and whether it has succeeded."""

import math
from typing import NamedTuple, Self

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import put, squared_distance, vec
from simgym.utils.arrays import Array

from .model.geometry import CONTROL_DT
from .model.objects import EMPTY
from .sim.control import FINGER
from .sim.state import ArmScene, object_slots, position_of, surface_height
from .sim.task_state import TaskState
from .terminations import failure_code

METRICS = ("reached", "lifted", "placed", "empty_grasps", "slip_mm", "seconds")
_REACHED, _LIFTED, _PLACED, _EMPTY_GRASPS, _SLIP, _SECONDS = range(len(METRICS))
REACH_DISTANCE, LIFT_HEIGHT = 0.03, 0.05


class EpisodeStatistics(NamedTuple):
    """Each env's episode so far. Snapshots hold the fields by name, under `record/`."""

    metrics: Array
    """The values [envs, 6] of `METRICS`."""
    failure: Array
    """The failure code [envs], as `terminations.FAILURES` names it."""
    success: Array
    held: Array
    """The slot [envs] that was held after the last step."""
    first_grip: Array
    """Where that object was when it was first held: [envs, 3], in metres in the tool's frame."""
    shut: Array
    """Whether the fingers had met after the last step."""

    @classmethod
    def empty(cls, envs: int) -> Self:
        """Allocate the arrays for `envs` envs."""
        number, flag = np.zeros(envs, np.int64), np.zeros(envs, bool)
        metrics, grip = np.zeros((envs, len(METRICS))), np.zeros((envs, 3))
        return cls(metrics, number, flag, number.copy(), grip, flag.copy())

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

        if slot != EMPTY and scene.goal[env, slot] != EMPTY:
            point = position_of(qpos[env], slot)
            if squared_distance(point, vec(now.tool[env], 0)) < REACH_DISTANCE**2:
                metrics[_REACHED] = 1.0
            rest = scene.half_height[env, slot] + surface_height(scene, env)
            if held == slot and point[2] > rest + LIFT_HEIGHT:
                metrics[_LIFTED] = 1.0

        if held != out.held[env]:
            out.held[env] = held
            put(out.first_grip[env], 0, vec(now.grip[env], 0))
        slip = math.sqrt(squared_distance(vec(now.grip[env], 0), vec(out.first_grip[env], 0)))
        metrics[_SLIP] = max(metrics[_SLIP], 1000 * slip)
        shut = qpos[env, FINGER] < 0.007
        metrics[_EMPTY_GRASPS] += shut and not out.shut[env] and now.tool[env, 2] < 0.08
        out.shut[env] = shut
