"""The built-in rules that end an episode as a failure. `settings.ArmTerminations` changes them."""

import math
from collections.abc import Mapping

from simgym.jit import kernel
from simgym.jit.spatial import Vec
from simgym.utils.arrays import Array

from .model.geometry import Dimensions
from .model.objects import EMPTY
from .sim.state import ArmScene, is_on_belt, is_present, object_slots, position_of
from .sim.task_state import TaskState, is_pending

FAILURES = (
    *("", "wrong_bin", "wrong_object", "lost", "missed", "collision", "timeout", "diverged"),
    "wrong_turn",
)
"""The names of the failure codes, which snapshots hold."""
_, WRONG_BIN, WRONG_OBJECT, LOST, MISSED, COLLISION, TIMEOUT, DIVERGED, WRONG_TURN = range(9)
FORFEITED = -1
"""The code of an episode that broke a removed or loosened rule. It goes on, but cannot succeed."""


def limits_of(rules: Mapping[str, object]) -> list[float]:
    """Return, by failure code, the value that a rule's function must exceed to end an episode."""
    return [getattr(rules[name], "margin", 0.0) if name in rules else math.inf for name in FAILURES]


@kernel
def wrong_bin(scene: ArmScene, now: TaskState, env: int, slot: int) -> bool:
    """Return whether a wanted object has come to rest in another bin than its own."""
    return bool(now.settled[env, slot] and is_pending(scene, now, env, slot))


@kernel
def wrong_object(scene: ArmScene, now: TaskState, env: int, slot: int) -> bool:
    """Return whether an object that is not wanted has come to rest in a bin. With no goal, none is
    wrong."""
    if now.settled[env, slot] and scene.goal[env, slot] == EMPTY:
        for other in range(object_slots(scene)):
            if scene.goal[env, other] != EMPTY:
                return True
    return False


@kernel
def wrong_turn(scene: ArmScene, now: TaskState, env: int, slot: int) -> bool:
    """Return whether an object has come to rest in its bin before one that was to go first."""
    if now.settled[env, slot]:
        for other in range(object_slots(scene)):
            if scene.turn[env, other] < scene.turn[env, slot] and is_pending(
                scene, now, env, other
            ):
                return True
    return False


@kernel
def lost(dims: Dimensions, point: Vec) -> float:
    """Return how far a point on the table lies outside the tool's reach, in metres."""
    (x, y, _), low, high = point, dims.reach_low, dims.reach_high
    radius = math.hypot(x - dims.pivot[0], y - dims.pivot[1])
    outside = max(low[0] - x, x - high[0], low[1] - y, y - high[1])
    return float(max(outside, dims.radii[0] - radius, radius - dims.radii[1]))


@kernel
def missed(dims: Dimensions, point: Vec) -> float:
    """Return how far the belt has carried a point past the tool's reach, in metres."""
    return float(point[1] - dims.belt_reach)


@kernel
def collision(contacts: Array) -> bool:
    """Return whether the wall's sensor counted any of `contacts` [substeps, sensors]."""
    return bool(contacts.sum() > 0.0)


@kernel
def failure_code(
    scene: ArmScene, now: TaskState, env: int, qpos: Array, contacts: Array, limits: Array
) -> int:
    """Return the code of the first rule that one env breaks, or 0.

    `contacts` [substeps, sensors] counts the wall's contacts. `limits` [2, codes] holds the
    `limits_of` the rules in force, and then those of the task's own rules.
    """
    code = _first_broken(scene, now, env, qpos, contacts, limits[0])
    if not code and _first_broken(scene, now, env, qpos, contacts, limits[1]):
        return FORFEITED
    return code


@kernel
def _first_broken(
    scene: ArmScene, now: TaskState, env: int, qpos: Array, contacts: Array, limits: Array
) -> int:
    if collision(contacts) > limits[COLLISION]:
        return COLLISION
    for slot in range(object_slots(scene)):
        if wrong_bin(scene, now, env, slot) > limits[WRONG_BIN]:
            return WRONG_BIN
        if wrong_object(scene, now, env, slot) > limits[WRONG_OBJECT]:
            return WRONG_OBJECT
        if wrong_turn(scene, now, env, slot) > limits[WRONG_TURN]:
            return WRONG_TURN
        if is_present(scene, env, slot) and is_pending(scene, now, env, slot):
            point = position_of(scene, qpos, slot)
            code = MISSED if is_on_belt(scene, point) else LOST
            beyond = missed(scene.dims, point) if code == MISSED else lost(scene.dims, point)
            if beyond > limits[code] and now.held[env] != slot:
                return code
    return 0
