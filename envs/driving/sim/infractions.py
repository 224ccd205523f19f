"""What the ego did wrong in a tick."""

import math

from simgym.jit import kernel
from simgym.utils.arrays import Array

from .. import terminations as t
from ..model import kinds as k
from ..model.geometry import (
    box_of,
    hits_with_front,
    overlap,
    point_at,
    pose_of,
    seen_from,
)
from ..model.rules import STOP_ZONE, STOPPED, shown, to_line
from ..model.scene import DT, EGO, FAR, NONE, TRAIL_TICKS, Record, Scene
from . import pdm
from .scores import is_comfortable

_SMOOTHING_TICKS = 5
_STANDING = 0.1
_FORCED_BRAKING = -3.5
_LOGGED_S_ERROR, _AN_INSTANT = 0.5, 1e-6


@kernel
def at_fault(ego: Record, other: Record, in_lane: bool) -> bool:
    """Return whether the ego is to blame for a collision.

    It is, unless it stands, is hit from behind, or keeps its lane and is hit in the side by a
    vehicle that goes its way. NAVSIM, in pdm.py, excuses crossing traffic too.
    """
    if ego.speed < _STANDING:
        return False
    ahead, left = seen_from(pose_of(ego), other.x, other.y)
    alongside = other.cos * ego.cos + other.sin * ego.sin > 0.7
    if other.speed < _STANDING or not alongside:
        return True
    if ahead < 0 and abs(left) < -ahead * math.tan(math.radians(30)):
        return False
    return hits_with_front(ego, other) or not in_lane or other.kind >= k.CYCLIST


@kernel
def is_close_call(ego: Record, other: Record) -> bool:
    """Whether they would touch within 0.9 s at their present velocities, with the other ahead."""
    if ego.speed < _STANDING or seen_from(pose_of(ego), other.x, other.y)[0] < ego.half_length:
        return False
    for seconds in (0.0, 0.3, 0.6, 0.9):
        if overlap(box_of(ego, seconds), box_of(other, seconds)):
            return True
    return False


@kernel
def _is_cut_off(scene: Scene, ego: Record, other: Record) -> bool:
    """Whether it has priority in the ego's junction, and must brake hard for the ego."""
    if ego.gate == NONE or other.gate == NONE or other.acceleration > _FORCED_BRAKING:
        return False
    own, theirs = scene.gates[ego.gate], scene.gates[other.gate]
    first = other.kind == k.AMBULANCE or (theirs.rank > own.rank and not other.held)
    return bool(first and own.conflicts >> other.gate & 1 and to_line(own, ego) < 0)


@kernel
def _meet_users(scene: Scene, ego: Record, in_lane: bool, rules: t.Rules) -> bool:
    """Count collisions, and return whether there is a close call."""
    episode, close = scene.episode, False
    for index in range(1, scene.status.users):
        other = scene.users[index]
        if other.leader == EGO and not episode.failed_yields and _is_cut_off(scene, ego, other):
            episode.failed_yields = 1
            t.fail(episode, t.FAILED_YIELD)
        closing = abs(other.vx - ego.vx) + abs(other.vy - ego.vy)
        reach = ego.half_length + other.half_length + other.half_width + 1.5 + 0.9 * closing
        near = abs(other.x - ego.x) < reach and abs(other.y - ego.y) < reach
        if not near or other.mode == k.ABSENT:
            continue
        touching = overlap(box_of(ego, 0.0), box_of(other, 0.0))
        if touching and not other.struck:
            # A log may make someone appear where the ego is.
            appeared = other.log_count and other.log_start == scene.status.clock
            if appeared or not at_fault(ego, other, in_lane):
                episode.blameless += 1
            else:
                episode.vehicles += other.kind < k.CYCLIST
                episode.people += k.CYCLIST <= other.kind <= k.ANIMAL
                episode.objects += other.kind > k.ANIMAL
                close = True
                t.break_rule(episode, t.COLLISION, rules)
        other.struck = touching
        close = close or (not touching and is_close_call(ego, other))
    return close


@kernel
def _logged_pace(scene: Scene, ego: Record, gate: Record) -> float:
    """The lowest speed of the ego's log where it should have stopped for a gate."""
    least = FAR
    for state in scene.logs[ego.log : ego.log + ego.log_count]:
        gap = gate.at - state.s - ego.half_length
        if 0 <= gap < STOP_ZONE and state.s > scene.status.start - _LOGGED_S_ERROR:
            least = min(least, state.speed)
    return least if least < FAR else 0.0


@kernel
def cross_lines(scene: Scene, ego: Record) -> None:
    """Count a red light or a stop sign that the ego has just run."""
    episode = scene.episode
    if episode.gate == NONE:
        return
    gate = scene.gates[episode.gate]
    at_sign = to_line(gate, ego) < STOP_ZONE and shown(scene, gate.signal) == k.STOP_SIGN
    # People roll through stop signs, and the ego need be no slower there than its own log.
    if at_sign and ego.log_count and ego.speed < _logged_pace(scene, ego, gate) + STOPPED:
        ego.waited = max(ego.waited, _AN_INSTANT)
    if to_line(gate, ego) >= 0:
        return
    colour, episode.gate = shown(scene, gate.signal), gate.next
    if colour == k.RED:
        episode.red_lights += 1
        t.fail(episode, t.RAN_RED)
    elif colour == k.STOP_SIGN and not ego.waited:
        episode.stop_signs += 1
        t.fail(episode, t.RAN_STOP)


@kernel
def _rates(before: Record, after: Record) -> tuple[float, float, float]:
    seconds = _SMOOTHING_TICKS * DT
    yaw_rate = (after.heading - before.heading) / seconds
    lateral = 0.5 * (after.speed + before.speed) * yaw_rate
    return (after.speed - before.speed) / seconds, lateral, yaw_rate


@kernel
def rides_comfortably(trail: Array, tick: int) -> bool:
    """Return whether the ego's motion at `tick` is comfortable.

    Rates are taken over half a second, which smooths them.
    """
    middle = trail[(tick - _SMOOTHING_TICKS) % TRAIL_TICKS]
    old = _rates(trail[(tick - 2 * _SMOOTHING_TICKS) % TRAIL_TICKS], middle)
    new, seconds = _rates(middle, trail[tick % TRAIL_TICKS]), _SMOOTHING_TICKS * DT
    return is_comfortable(
        (new[0], (new[0] - old[0]) / seconds),
        (new[1], (new[1] - old[1]) / seconds),
        (new[2], (new[2] - old[2]) / seconds),
    )


@kernel
def record_tick(scene: Scene, rules: t.Rules) -> bool:
    """Add the last tick to the episode's statistics. Return whether it was a close call."""
    status, episode, ego = scene.status, scene.episode, scene.users[EGO]
    lane = scene.lanes[ego.lane]
    offset = ego.d + point_at(scene.points, lane, ego.s).offset
    close = _meet_users(scene, ego, abs(offset) + ego.half_width <= 0.5 * lane.width, rules)
    pdm.record_tick(scene, offset)
    cross_lines(scene, ego)
    episode.uncomfortable += not rides_comfortably(scene.trail, status.tick)
    episode.distance += ego.speed * DT
    if lane.oncoming and not status.passing and ego.d > 0.5 * lane.width:
        episode.off_lane += ego.speed * DT
    if status.clock - ego.log_start < ego.log_count:
        logged = scene.logs[ego.log + status.clock - ego.log_start]
        episode.log_error += math.hypot(logged.raw_x - ego.x, logged.raw_y - ego.y)
        episode.log_ticks += 1
    return close
