"""What road users are scripted to do. Cues depend on where the ego is, so no policy misses one."""

import math

from simgym.jit import kernel

from ..model import kinds as k
from ..model.geometry import moved, pose_of, project, seen_from, set_pose, turned
from ..model.rules import gate_after
from ..model.scene import DT, EGO, NONE, Record, Scene
from ..model.spawning import bernoulli, uniform

_DOOR_RATE, _DOOR_ANGLE = 2.2, 1.3
_CUT_IN_WINDOW = 4.0
_UNSEEN = 35.0
"""Nobody enters within this many metres of a standing ego, or twice as many if it may pass."""


@kernel
def _is_cued(scene: Scene, user: Record) -> bool:
    """Whether the ego is within `cue` seconds of its place on the route."""
    ego = scene.users[EGO]
    return bool(user.s - scene.status.progress - ego.half_length < user.cue * max(ego.speed, 4.0))


@kernel
def _wander(status: Record, user: Record) -> None:
    """Every few seconds it picks another speed, and now and then stops."""
    user.timer -= DT
    if user.timer <= 0:
        stops = user.desired_speed > 0 and bernoulli(status, 0.2)
        user.desired_speed = 0.0 if stops else status.limit * uniform(status, 0.35, 0.85)
        user.braking = uniform(status, 1.5, 3.5)
        user.timer = uniform(status, 1.0, 2.5) + (user.speed / user.braking if stops else 3.0)


@kernel
def _cut_in(scene: Scene, user: Record) -> None:
    """With its tail `cue` metres ahead, it takes the ego's lane and slows to `amount`."""
    ego = scene.users[EGO]
    lane = scene.lanes[ego.lane]
    s, d, cos, sin = project(scene.points, lane, user.x, user.y, ego.s + user.cue)
    gap = s - user.half_length - ego.s - ego.half_length
    beside = abs(d) < 1.5 * lane.width and cos * user.cos + sin * user.sin > 0.9
    gate = gate_after(scene, lane, s)
    open_road = gate == NONE or scene.gates[gate].at > s + 4 * user.speed
    if user.cue - _CUT_IN_WINDOW < gap < user.cue and beside and open_road:
        user.lane, user.s, user.d, user.aim, user.gate = ego.lane, s, d, 0.0, gate
        user.act, user.desired_speed = k.IDLE, user.amount


@kernel
def _swing(door: Record) -> None:
    """About its front end. `amount` is how far it is open."""
    hinge = turned(moved(pose_of(door), door.half_length, 0.0), -_DOOR_RATE * DT)
    set_pose(door, moved(hinge, -door.half_length, 0.0))
    door.mode, door.amount = k.PARKED, door.amount + _DOOR_RATE * DT
    door.act = k.IDLE if door.amount >= _DOOR_ANGLE else k.OPEN


@kernel
def _enter(scene: Scene, user: Record) -> None:
    """After `timer` seconds it appears where its lane begins, once nobody is near."""
    user.timer -= DT
    for index in range(scene.status.users if user.timer <= 0 else 0):
        other = scene.users[index]
        ahead, left = seen_from(pose_of(user), other.x, other.y)
        reach = 12.0 + user.speed * (1.0 + user.speed / 6) if ahead > 0 else 8.0 + 3 * other.speed
        in_way = abs(ahead) < reach and abs(left) < 2.5 + 0.15 * abs(ahead)
        unseen = _UNSEEN * (1 + abs(scene.status.passing)) + 2 * other.speed
        if (index == EGO and math.hypot(ahead, left) < unseen) or (in_way and other.mode):
            user.timer = 0.5
    if user.timer <= 0:
        user.mode, user.act = k.DRIVING, k.IDLE


@kernel
def perform(scene: Scene, user: Record) -> None:
    """Take a road user's scripted `act` on by a tick."""
    if user.act == k.WANDER:
        _wander(scene.status, user)
    elif user.act == k.ENTER:
        _enter(scene, user)
    elif user.act == k.CUT_IN:
        _cut_in(scene, user)
    elif user.act == k.CROSS and _is_cued(scene, user):
        user.mode, user.act, user.speed = k.WALKING, k.IDLE, user.desired_speed
    elif user.act == k.OPEN and (user.amount > 0 or _is_cued(scene, user)):
        _swing(user)
    elif user.act == k.HALT:
        user.timer -= DT
        user.desired_speed *= user.timer > 0
        if user.timer <= 0 and user.speed == 0:
            user.mode, user.act = k.PARKED, k.IDLE
    elif user.act == k.RESUME:
        user.timer -= DT
        if user.timer <= 0:
            user.act, user.desired_speed, user.braking = k.IDLE, user.amount, 2.5
