"""How everyone but the ego moves.

Drivers find each other by geometry alone, so they react to the ego and to pedestrians as they do
to each other. They search only their stretch of the users sorted by x, which keeps a tick's time
in proportion to their number.
"""

import math
from typing import NamedTuple

from simgym.jit import kernel
from simgym.jit.spatial import clamp

from ..model import following as f
from ..model.geometry import (
    on_lane,
    pose_at,
    pose_of,
    project,
    seen_from,
    set_pose,
    sweeps,
)
from ..model.kinds import (
    ABSENT,
    CYCLIST,
    DRIVING,
    IDLE,
    REPLAYED,
    STANDING,
    STEERED,
    WALKING,
)
from ..model.rules import GO, claim_gates, gate_after, hold, to_line
from ..model.scene import DT, FAR, NONE, Record, Scene
from .events import perform

_LOOK_TICKS, _LANE_TICKS = 3, 15
"""How often a driver looks ahead, and thinks of changing lanes."""
_ANTICIPATION, _FOR_PEOPLE = 1.2, 3.5
"""Whoever will be in a driver's way within this many seconds counts as being there."""
_CLEARANCE, _LONGEST = 0.2, 12.0
_HARDEST_BRAKING, _DRIFT = 8.0, 1.2


class Neighbour(NamedTuple):
    """A user's index, the gap to it in metres, and its speed along the lane in m/s."""

    index_: int
    gap: float
    speed: float


@kernel
def sort_users(scene: Scene) -> None:
    """Sort `order` by x. Insertion takes one pass when little has changed."""
    users, order = scene.users, scene.order
    for rank in range(1, scene.status.users):
        index, at = order[rank], rank
        while at and users[order[at - 1]].x > users[index].x:
            order[at], at = order[at - 1], at - 1
        order[at] = index


@kernel
def nearest(scene: Scene, rank: int, low: float, high: float, way: float) -> Neighbour:
    """Find the next user between two offsets from the lane of the user at `rank`: ahead of it if
    `way` is 1, and behind it if `way` is -1."""
    users, order = scene.users, scene.order
    user = users[order[rank]]
    lane, pose, found = scene.lanes[user.lane], pose_of(user), Neighbour(NONE, FAR, 0.0)
    reach = min(30.0 + 4 * user.speed, 110.0)
    for side in (1, -1):
        facing = side * way * user.cos > -0.5
        for at in range(rank + side, scene.status.users if side > 0 else -1, side):
            other = users[order[at]]
            if side * (other.x - user.x) > _LONGEST + facing * min(reach, found.gap):
                break
            ahead, left = seen_from(pose, other.x, other.y)
            if other.mode == ABSENT or not 0 < way * ahead < reach or abs(left) > 9 + abs(ahead):
                continue
            seen = on_lane(scene.points, lane, other, user.s + ahead)
            gap = way * (seen.s - user.s) - seen.half_length - user.half_length
            beside = way * (seen.s - user.s) <= 0
            seconds = _FOR_PEOPLE if other.mode == WALKING else _ANTICIPATION
            if gap < found.gap and not beside and sweeps(seen, seconds, low, high):
                found = Neighbour(order[at], gap, seen.speed)
    return found


@kernel
def _look(scene: Scene, rank: int, user: Record) -> None:
    half = user.half_width + _CLEARANCE
    low, high = min(user.d, user.aim) - half, max(user.d, user.aim) + half
    user.leader, user.gap, user.leader_speed = nearest(scene, rank, low, high, 1.0)
    user.held = hold(scene, user)


@kernel
def _change_lanes(scene: Scene, rank: int, user: Record, side: float) -> None:
    """After MOBIL (Kesting and others, 2007): if it gains, and nobody has to brake hard."""
    lane = scene.lanes[user.lane]
    beside = lane.left if side > 0 else lane.right
    free = f.cruise(user.speed, user.desired_speed, user.braking)
    now = f.follow(user.speed, user.gap, user.leader_speed, user.headway)
    if beside == NONE or now > free - 0.5 or abs(user.d) > 0.1 or user.speed < 5.0:
        return
    low, high = (side - 0.45) * lane.width, (side + 0.45) * lane.width
    for way in (1.0, -1.0):
        _, gap, speed = nearest(scene, rank, low, high, way)
        if way > 0 and f.follow(user.speed, gap, speed, user.headway) < max(now + 0.5, -1.0):
            return
        if way < 0 and f.follow(speed, gap, user.speed, 1.2) < -1.0:
            return
    user.lane = beside
    user.s, user.d, _, _ = project(scene.points, scene.lanes[beside], user.x, user.y, user.s)


@kernel
def _place(scene: Scene, user: Record, drift: float) -> None:
    """Set a user's pose and velocity from its place on its lane."""
    x, y, cos, sin = pose_at(scene.points, scene.lanes[user.lane], user.s, user.d)
    user.vx, user.vy = user.speed * cos - drift * sin, user.speed * sin + drift * cos
    if drift:
        speed = math.hypot(user.speed, drift)
        cos, sin = user.vx / speed, user.vy / speed
    set_pose(user, (x, y, cos, sin))


@kernel
def _drive(scene: Scene, user: Record) -> None:
    desired = min(user.desired_speed, f.bend_speed(scene.points, scene.lanes[user.lane], user))
    acceleration = min(
        f.cruise(user.speed, desired, user.braking),
        f.follow(user.speed, user.gap, user.leader_speed, user.headway),
    )
    if user.held != GO and user.gate != NONE:
        gap = to_line(scene.gates[user.gate], user) - f.SHORT_OF_LINE
        acceleration = min(acceleration, f.stop_within(user.speed, gap, f.USUAL_BRAKING))
    speed = max(user.speed + max(acceleration, -max(_HARDEST_BRAKING, user.braking)) * DT, 0.0)
    distance = 0.5 * (user.speed + speed) * DT
    user.speed, user.acceleration = speed, (speed - user.speed) / DT
    user.s += distance
    user.gap += user.leader_speed * DT - distance
    most, drift = min(_DRIFT, 0.25 * speed), 0.0
    if abs(user.aim - user.d) > 0.01:
        drift = clamp(1.5 * (user.aim - user.d), -most, most)
        user.d += drift * DT
    _place(scene, user, drift)
    if user.s > scene.lanes[user.lane].end:
        user.mode, user.log_count = ABSENT, 0


@kernel
def leave_log(scene: Scene, user: Record) -> None:
    """Let a recorded vehicle leave its log, and drive on along its path."""
    user.mode, user.gate = DRIVING, gate_after(scene, scene.lanes[user.lane], user.s)


@kernel
def replay(scene: Scene, user: Record) -> None:
    """Put a recorded user where its log has it now. Those in the log's last frame carry on."""
    status = scene.status
    row = status.clock - user.log_start
    if row >= user.log_count and user.log_start + user.log_count <= status.last_clock:
        user.mode, user.log_count = ABSENT, 0
    elif row >= user.log_count:
        user.mode, user.log_count, user.timer = WALKING, 0, FAR
    elif row >= 0:
        state = scene.logs[user.log + row]
        speed = state.speed + 0.0
        user.acceleration = (speed - user.speed) / DT if user.mode == REPLAYED else 0.0
        set_pose(user, pose_of(state))
        user.mode, user.speed, user.s = REPLAYED, speed, state.s
        user.vx, user.vy = speed * user.cos, speed * user.sin
        drives = user.lane != NONE and user.kind <= CYCLIST
        if drives and (status.reactive or status.clock >= status.last_clock):
            leave_log(scene, user)


@kernel
def _walk(user: Record) -> None:
    user.timer -= DT
    if user.timer <= 0 or user.speed < 0.2:
        user.mode, user.speed = STANDING, 0.0
    user.vx, user.vy = user.speed * user.cos, user.speed * user.sin
    user.x, user.y = user.x + user.vx * DT, user.y + user.vy * DT


@kernel
def advance(scene: Scene) -> None:
    """Move the clocks and everyone but the ego on by a tick."""
    status, users = scene.status, scene.users
    status.tick, status.clock = status.tick + 1, status.clock + 1
    status.light_clock += not status.in_rollout
    for index in range(1, status.users):
        user = users[index]
        if user.act != IDLE and not status.in_rollout:
            perform(scene, user)
        if user.mode == DRIVING:
            _drive(scene, user)
        elif user.mode == WALKING:
            _walk(user)
        elif user.log_count:
            replay(scene, user)
    survey(scene)


@kernel
def survey(scene: Scene) -> None:
    """Update the leader and the right of way of the ego, and of the drivers whose turn it is.

    At an episode's start, that is all of them.
    """
    status = scene.status
    sort_users(scene)
    if status.gates:
        claim_gates(scene)
    for rank in range(status.users):
        index = scene.order[rank]
        user, turn = scene.users[index], status.tick + index
        due = user.mode == DRIVING and (turn % _LOOK_TICKS == 0 or not status.tick)
        if due or user.mode == STEERED:
            _look(scene, rank, user)
        if due and turn % _LANE_TICKS == 0 and user.act == IDLE and not status.in_rollout:
            _change_lanes(scene, rank, user, 1.0 if turn // _LANE_TICKS % 2 else -1.0)
