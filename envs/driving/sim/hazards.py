"""The kernels behind the disturbances that others on the road cause."""

from simgym.jit import kernel
from simgym.utils.arrays import Array

from ..model import kinds as k
from ..model.geometry import box_of, overlap
from ..model.scene import EGO, NONE, Record, Scene, scene_of
from ..model.spawning import add_crosser, add_user
from .traffic import leave_log

CUT_IN, HARD_BRAKE, JAYWALK = k.codes(3)
_LEAST_SPEED, _OVERTAKING, _CUT_GAP, _KERB = 4.0, 5.0, 9.0, 3.5


@kernel
def _has_room(scene: Scene, user: Record) -> bool:
    x, y, cos, sin, half_length, half_width = box_of(user, 0.0)
    space = x, y, cos, sin, half_length + 6.0, half_width
    for index in range(scene.status.users - 1):
        other = scene.users[index]
        if other.mode != k.ABSENT and overlap(space, box_of(other, 0.0)):
            return False
    return True


@kernel
def _cut_in(scene: Scene, ego: Record, slowdown: float) -> bool:
    """A car comes up from behind, where no front camera sees it appear."""
    lane = scene.lanes[ego.lane]
    side = -1.0 if lane.left == NONE and lane.right != NONE else 1.0
    user = add_user(scene, k.CAR, ego.lane, ego.s - 6.0, side * lane.width, ego.speed + _OVERTAKING)
    user.act, user.cue, user.gate = k.CUT_IN, _CUT_GAP, ego.gate
    user.amount, user.braking = max(ego.speed - slowdown, 0.45 * scene.status.limit), 4.0
    if not _has_room(scene, user):
        scene.status.users -= 1
        return False
    return True


@kernel
def _hard_brake(scene: Scene, ego: Record, deceleration: float) -> bool:
    if ego.leader == NONE or ego.gap > 15.0 + 2.5 * ego.speed:
        return False
    lead = scene.users[ego.leader]
    if lead.kind >= k.CYCLIST or lead.lane == NONE or ego.leader_speed < _LEAST_SPEED:
        return False
    if lead.mode == k.REPLAYED:
        leave_log(scene, lead)
    lead.amount = max(lead.desired_speed, 0.7 * scene.status.limit)
    lead.act, lead.desired_speed, lead.braking = k.RESUME, 0.0, deceleration
    lead.timer = min(lead.speed / deceleration + 1.0, 4.0)
    return True


@kernel
def trigger(scenes: Scene, kind: int, sizes: Array, done: Array, ids: Array) -> None:
    """Trigger a hazard in those of the envs `ids` where it can happen now, and mark them as `done`.

    `sizes` [envs] holds the disturbance's physical value.
    """
    for env in ids:
        scene = scene_of(scenes, env)
        ego, size = scene.users[EGO], sizes[env]
        if ego.speed < _LEAST_SPEED:
            continue
        if kind == HARD_BRAKE:
            done[env] = _hard_brake(scene, ego, size)
        elif scene.status.users == len(scene.users):
            continue
        elif kind == CUT_IN:
            done[env] = _cut_in(scene, ego, size)
        else:
            s = scene.status.progress + ego.half_length + 3.5 * ego.speed
            add_crosser(scene, k.PEDESTRIAN, s, -_KERB, size, 3.5 * _KERB)
            done[env] = True
        if done[env] and kind != HARD_BRAKE:
            scene.status.seconds += 4.0
