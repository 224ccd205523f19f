"""How fast the expert goes: the lowest acceleration that anything asks of it."""

import math
from typing import NamedTuple

from simgym.jit import kernel
from simgym.jit.spatial import clamp

from ..model import following as f
from ..model import kinds as k
from ..model.car import GRAVITY
from ..model.geometry import OnLane, sweeps
from ..model.rules import AT_LIGHT, AT_SIGN, GO, to_line
from ..model.scene import DT, EGO, NONE, Record, Scene
from . import causes as c
from .lateral import Course, find_on_lane, gap_to, is_passable, offset_after

_HEADWAY, _JERK = 1.4, 3.0
_STANDSTILL_GAP, _ROOM_TO_PULL_OUT = 2.0, 8.0
_BRISKNESS = 1.15
"""It takes bends this much faster than traffic does, as recorded drivers do."""
_SHORT_OF_SIGN = 2.5
"""The middle of a stop sign's zone."""
_NOTICEABLE = 0.25
"""What holds the expert back by less than this is not named as a cause."""


class Pace(NamedTuple):
    """An acceleration in m/s², with its cause and the user that is the cause, or -1."""

    acceleration: float
    cause: int
    subject: int


@kernel
def _caution(status: Record) -> float:
    """1 on a dry road, and less with less grip."""
    return min(1.0, math.sqrt(status.grip / 0.7))


@kernel
def free_pace(scene: Scene) -> Pace:
    """Return the pace on an empty road, which only the limit, bends and grip set."""
    status, ego = scene.status, scene.users[EGO]
    bend = _BRISKNESS * f.bend_speed(scene.points, scene.lanes[ego.lane], ego)
    acceleration = f.cruise(ego.speed, _caution(status) * min(bend, status.limit), 4.0)
    return Pace(acceleration, c.BEND if bend < status.limit - 0.5 else c.CLEAR, NONE)


@kernel
def _is_in_the_way(ego: Record, other: Record, seen: OnLane, aim: float) -> bool:
    """Whether it is on the ego's course, or will be when the ego gets there."""
    gap = max(gap_to(ego, seen), 0.0)
    soft = k.CYCLIST <= other.kind <= k.ANIMAL
    meeting = gap / max(ego.speed - seen.speed, 1.0)
    if other.mode == k.DRIVING and other.gate != NONE and ego.gate != NONE:
        seconds = 0.8  # the junction's rules see to the rest
    elif abs(seen.drift) > 0.5 * abs(seen.speed):
        seconds = min(meeting + 2.0, 6.0 if soft else 3.5)
    else:
        seconds = 1.5
    half = ego.half_width + (0.1 if other.speed < 0.2 else 0.8 if soft else 0.25)
    d = offset_after(
        ego, aim, gap + 0.5 * ego.half_length + max(seen.speed, 0.0) * min(meeting, 2.0)
    )
    if is_passable(other):
        return sweeps(seen, 0.0, d - ego.half_width - 0.2, d + ego.half_width + 0.2)
    return sweeps(seen, seconds, d - half, d + half)


@kernel
def _behind(status: Record, ego: Record, other: Record, seen: OnLane, room: float) -> float:
    """IDM, but no harder than twice what keeps them apart, so that a cut-in causes no panic."""
    gap, speed = gap_to(ego, seen) - room, max(seen.speed, 0.0)
    braking = min(f.USUAL_BRAKING, 0.4 * status.grip * GRAVITY)
    if seen.speed < 0.3:
        kept = _STANDSTILL_GAP if other.kind < k.CYCLIST else f.STANDSTILL_GAP
        return f.stop_within(ego.speed, gap - kept, braking)
    wanted = f.follow(ego.speed, gap, speed, _HEADWAY / _caution(status) ** 2)
    needed = max(ego.speed - speed, 0.0) ** 2 / (2 * max(gap - 1.5, 0.1))
    if other.acceleration < -1.0:
        stopping = speed * speed / (-2 * other.acceleration)
        needed = max(needed, ego.speed**2 / (2 * max(gap + stopping - 2.0, 0.1)))
        wanted = min(wanted, -needed) if needed > braking else wanted
    return max(wanted, -1.0 - 1.5 * needed)


@kernel
def _cause_of(ego: Record, seen: OnLane) -> int:
    if abs(seen.drift) > max(0.5 * abs(seen.speed), 0.3):
        return int(c.CROSSING)
    if (seen.d - ego.d) * seen.drift < -0.4:
        return int(c.CUTTING_IN)
    return int(c.FOLLOW if seen.speed > 0.3 else c.STOPPED)


@kernel
def choose_pace(scene: Scene, course: Course) -> Pace:
    """Return the lowest acceleration that the road, a rule or a user on `course` asks for."""
    status, ego = scene.status, scene.users[EGO]
    free = pace = free_pace(scene)
    if ego.held != GO and ego.gate != NONE:
        gap = to_line(scene.gates[ego.gate], ego)
        gap -= f.SHORT_OF_LINE if ego.held == AT_LIGHT else _SHORT_OF_SIGN
        stop = f.stop_within(ego.speed, gap, min(f.USUAL_BRAKING, 0.4 * status.grip * GRAVITY))
        if stop < pace.acceleration:
            cause = (
                c.LIGHT if ego.held == AT_LIGHT else c.SIGN if ego.held == AT_SIGN else c.GIVE_WAY
            )
            pace = Pace(stop, cause, NONE)
    for index in range(1, status.users):
        other = scene.users[index]
        near, seen = find_on_lane(scene, ego, other)
        ahead = near and seen.s + min(seen.half_length - ego.half_length, 0.0) > ego.s
        if ahead and _is_in_the_way(ego, other, seen, course.aim):
            waits = status.passing and course.cause != c.PASSING and other.kind != k.CYCLIST
            waits = waits and (is_passable(other) or other.act == k.HALT)
            room = _ROOM_TO_PULL_OUT if waits else 0.0
            acceleration = _behind(status, ego, other, seen, 0.0)
            acceleration = min(acceleration, max(_behind(status, ego, other, seen, room), -3.0))
            if acceleration < pace.acceleration:
                pace = Pace(acceleration, _cause_of(ego, seen), index)
    paced = pace.subject == ego.leader and ego.gap < 1.3 * (f.STANDSTILL_GAP + _HEADWAY * ego.speed)
    if pace.acceleration > free.acceleration - _NOTICEABLE and not paced:
        return Pace(pace.acceleration, free.cause, NONE)
    return pace


@kernel
def smoothed(ego: Record, acceleration: float) -> float:
    """Limit an acceleration to a comfortable jerk, unless the ego has to brake hard."""
    if acceleration < -3.5:
        return acceleration
    if ego.speed < 0.3 and acceleration < 0.05:
        return min(acceleration, -0.5)
    return clamp(
        acceleration, ego.acceleration - _JERK * DT, max(ego.acceleration, -3.0) + _JERK * DT
    )
