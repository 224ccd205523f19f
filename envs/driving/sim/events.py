"""What road users are scripted to do. Cues depend on where the ego is, so no policy misses one."""

from simgym.jit import kernel

from ..model import kinds as k
from ..model.geometry import moved, pose_of, project, set_pose, turned
from ..model.scene import DT, EGO, Record, Scene
from ..model.spawning import bernoulli, uniform

_DOOR_RATE, _DOOR_ANGLE = 2.2, 1.3
_CUT_IN_WINDOW = 4.0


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
    s, d, _, _ = project(scene.points, lane, user.x, user.y, user.s)
    gap = s - user.half_length - ego.s - ego.half_length
    if user.cue - _CUT_IN_WINDOW < gap < user.cue and abs(d) < 1.5 * lane.width:
        user.lane, user.s, user.d, user.aim = ego.lane, s, d, 0.0
        user.act, user.desired_speed = k.IDLE, user.amount


@kernel
def _swing(door: Record) -> None:
    """About its front end. `amount` is how far it is open."""
    hinge = turned(moved(pose_of(door), door.half_length, 0.0), -_DOOR_RATE * DT)
    set_pose(door, moved(hinge, -door.half_length, 0.0))
    door.mode, door.amount = k.PARKED, door.amount + _DOOR_RATE * DT
    door.act = k.IDLE if door.amount >= _DOOR_ANGLE else k.OPEN


@kernel
def perform(scene: Scene, user: Record) -> None:
    """Take a road user's scripted `act` on by a tick."""
    if user.act == k.WANDER:
        _wander(scene.status, user)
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
