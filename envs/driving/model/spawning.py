"""Adding the ego, traffic and people to a scene, from its own stream of SplitMix64 numbers."""

import math

from simgym.jit import kernel
from simgym.jit.splitmix import mix, to_fraction

from . import kinds as k
from .geometry import point_at, pose_at, pose_of, set_pose, turned
from .scene import BLANK_USER, Record, Scene


@kernel
def uniform(status: Record, low: float, high: float) -> float:
    """Draw a number from `low` to `high`."""
    status.random += 1
    return low + (high - low) * to_fraction(mix(status.random))


@kernel
def bernoulli(status: Record, probability: float) -> bool:
    """Draw True with the given probability."""
    return uniform(status, 0.0, 1.0) < probability


@kernel
def add_user(scene: Scene, kind: int, lane: int, s: float, d: float, speed: float) -> Record:
    """Add and return a road user that drives along `lane`, or is parked if `speed` is negative."""
    status, index = scene.status, scene.status.users
    scene.users[index], scene.order[index] = BLANK_USER[0], index
    user, status.users = scene.users[index], index + 1
    size = uniform(status, 0.94, 1.06)
    user.half_length, user.half_width = size * k.SIZES[kind, 0] / 2, k.SIZES[kind, 1] / 2
    user.kind, user.height, user.tone = kind, size * k.SIZES[kind, 2], uniform(status, 0.0, 1.0)
    user.lane, user.s, user.d, user.aim = lane, s, d, d
    user.mode, user.gate = (k.PARKED if speed < 0 else k.DRIVING), scene.lanes[lane].gate
    user.speed = user.desired_speed = max(speed, 0.0)
    user.headway = uniform(status, 1.0, 1.6)
    set_pose(user, pose_at(scene.points, scene.lanes[lane], s, d))
    user.vx, user.vy = user.speed * user.cos, user.speed * user.sin
    return user


@kernel
def add_crosser(scene: Scene, kind: int, s: float, d: float, speed: float, way: float) -> Record:
    """Add and return someone who waits `d` beside the route, and then goes `way` metres across it,
    timed to meet an ego that does not slow down."""
    user = add_user(scene, kind, scene.status.route, s, d, -1.0)
    set_pose(user, turned(pose_of(user), -math.copysign(math.pi / 2, d)))
    user.mode, user.act, user.desired_speed = k.STANDING, k.CROSS, speed
    user.cue, user.timer = abs(d) / speed, way / speed
    return user


@kernel
def any_vehicle(status: Record, heavy: float) -> int:
    """Draw a kind of vehicle. `heavy` is the share of trucks and buses."""
    draw = uniform(status, 0.0, 1.0)
    if draw < heavy:
        return int(k.BUS if draw < 0.3 * heavy else k.TRUCK)
    return int(k.PICKUP if draw > 0.85 else k.CAR)


@kernel
def add_ego(scene: Scene, s: float) -> Record:
    """Add and return the ego, `s` metres along its route and a little off the lane's middle and
    direction."""
    status = scene.status
    allowed = min(status.limit, point_at(scene.points, scene.lanes[status.route], s).speed)
    d, speed = uniform(status, -0.3, 0.3), allowed * uniform(status, 0.7, 1.0)
    ego = add_user(scene, k.CAR, status.route, s, d, speed)
    ego.half_length = k.SIZES[k.CAR, 0] / 2
    set_pose(ego, turned(pose_of(ego), uniform(status, -0.3, 0.3) / status.limit))
    return ego


@kernel
def add_platoon(scene: Scene, lane: int, s: float, count: int, headway: float) -> None:
    """Add vehicles near the speed limit, from `s` backwards, about `headway` seconds apart."""
    status = scene.status
    speed = status.limit * uniform(status, 0.85, 1.0)
    for _ in range(count):
        user = add_user(scene, any_vehicle(status, 0.06), lane, s, 0.0, speed)
        s -= user.half_length + 6.0 + speed * headway * uniform(status, 0.75, 1.15)
