"""Adding road users to a scene."""

import math

from simgym.envs.driving.model import kinds as k
from simgym.jit import kernel

from .geometry import pose_at, pose_of, set_pose, turned
from .random_numbers import uniform
from .scene import BLANK_USER, Record, Scene


@kernel
def add_user(scene: Scene, kind: int, lane: int, s: float, d: float, speed: float) -> Record:
    """It drives along `lane`, or is parked if its speed is negative."""
    status, index = scene.status, scene.status.users
    scene.users[index], scene.order[index] = BLANK_USER[0], index
    user, status.users = scene.users[index], index + 1
    size = uniform(status, 0.94, 1.06)
    user.half_length, user.half_width = size * k.SIZES[kind, 0] / 2, k.SIZES[kind, 1] / 2
    user.kind, user.height, user.tone = kind, size * k.SIZES[kind, 2], uniform(status, 0.0, 1.0)
    user.lane, user.s, user.d, user.aim = lane, s, d, d
    user.mode, user.gate = (k.PARKED if speed < 0 else k.DRIVING), scene.lanes[lane].gate
    user.speed = user.wish = max(speed, 0.0)
    user.headway = uniform(status, 1.0, 1.6)
    set_pose(user, pose_at(scene.points, scene.lanes[lane], s, d))
    user.vx, user.vy = user.speed * user.cos, user.speed * user.sin
    return user


@kernel
def add_crosser(scene: Scene, kind: int, s: float, d: float, speed: float, way: float) -> Record:
    """It waits `d` beside the route, and then goes `way` metres across it, timed to meet an ego
    that does not slow down."""
    user = add_user(scene, kind, scene.status.route, s, d, -1.0)
    set_pose(user, turned(pose_of(user), -math.copysign(math.pi / 2, d)))
    user.mode, user.act, user.wish = k.STANDING, k.CROSS, speed
    user.cue, user.timer = abs(d) / speed, way / speed
    return user
