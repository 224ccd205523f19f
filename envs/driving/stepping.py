"""Beginning episodes and stepping them, for a batch."""

import math

from simgym.arrays import Array
from simgym.jit import kernel

from . import car, tracking
from .geometry import pose_of
from .judging import judge
from .kinds import STEERED
from .routes import announce_turns
from .scene import DT, EGO, TRAIL_TICKS, Record, Scene, scene_of
from .scores import score
from .traffic import advance, replay, survey

REWARD_TERMS = ("progress", "keeping", "smoothness", "closeness", "outcome")
SUCCESS_REWARD, CRASH_PENALTY, VIOLATION_PENALTY = 2.0, 5.0, 3.0


@kernel
def _leave_trail(scene: Scene, tick: int, seconds_ago: float) -> None:
    ego, before = scene.users[EGO], scene.trail[(tick - 1) % TRAIL_TICKS]
    state = scene.trail[tick % TRAIL_TICKS]
    state.x, state.y = ego.x - ego.vx * seconds_ago, ego.y - ego.vy * seconds_ago
    state.ax = (ego.vx - before.vx) / DT if tick > 0 else 0.0
    state.ay = (ego.vy - before.vy) / DT if tick > 0 else 0.0
    state.vx, state.vy, state.speed = ego.vx, ego.vy, ego.speed
    state.heading = scene.status.heading


@kernel
def begin(scenes: Scene, ids: Array) -> None:
    """Ready scenes that have just been laid out. The ego's past is at its present velocity."""
    for env in ids:
        scene = scene_of(scenes, env)
        status, ego = scene.status, scene.users[EGO]
        route = scene.lanes[status.route]
        announce_turns(scene.points[route.first : route.first + route.count])
        ego.mode, ego.lane, ego.wish, ego.aim = STEERED, status.route, status.limit, 0.0
        _, _, cos, sin = pose_of(ego)
        status.heading, ego.vx, ego.vy = math.atan2(sin, cos), ego.speed * cos, ego.speed * sin
        car.locate(scene)
        status.start, scene.tally.gate = status.progress, ego.gate
        for ago in range(TRAIL_TICKS):
            _leave_trail(scene, -ago, ago * DT)
        for index in range(1, status.users):
            if scene.users[index].log_count:
                replay(scene, scene.users[index])
        survey(scene)


@kernel
def tick(scene: Scene, acceleration: float, steering: float) -> None:
    car.drive(scene.status, scene.users[EGO], acceleration, steering)
    car.locate(scene)
    advance(scene)


@kernel
def _violations(tally: Record) -> int:
    return int(tally.red_lights + tally.stop_signs + tally.failed_yields)


@kernel
def _reward(scene: Scene, gained: float, close: bool, terms: Array) -> None:
    """A second at the speed limit earns 1, and a faster one less."""
    status, ego, state = (
        scene.status,
        scene.users[EGO],
        scene.trail[scene.status.tick % TRAIL_TICKS],
    )
    terms[0] += (gained - 2 * max(ego.speed - status.limit, 0.0) * DT) / status.limit
    terms[1] -= 0.4 * min(ego.d * ego.d, 2.0) * DT
    terms[2] -= 0.01 * (state.ax * state.ax + state.ay * state.ay) * DT
    terms[3] -= (2.0 * close + 1.0 * (ego.gap < 2.0 + 0.7 * ego.speed)) * DT


@kernel
def step(scenes: Scene, actions: Array, metrics: Array, terms: Array, ids: Array) -> None:
    """`actions` are [envs, 1, 2] controls, or [envs, 5, 2] waypoints in metres."""
    planned = actions.shape[1] > 1
    for env in ids:
        scene = scene_of(scenes, env)
        status, tally, ego = scene.status, scene.tally, scene.users[EGO]
        violations = _violations(tally)
        if planned:
            plan = tracking.read_plan(ego, actions[env])
        for ticks in range(tracking.TICKS_A_PLAN if planned else 1):
            before = status.progress
            if planned:
                acceleration = plan.acceleration
                steering = tracking.pursue(status, ego, plan, ticks * DT)
            else:
                acceleration, steering = car.from_action(ego, actions[env, 0])
            tick(scene, acceleration, steering)
            _leave_trail(scene, status.tick, 0.0)
            close = judge(scene)
            _reward(scene, status.progress - before, close, terms[env])
            if tally.ended or tally.late:
                break
        terms[env, 4] = (
            SUCCESS_REWARD * (tally.finished and not tally.failure)
            - CRASH_PENALTY * (tally.ended and not tally.finished)
            - VIOLATION_PENALTY * (_violations(tally) - violations)
        )
        score(status, tally, status.tick * DT, metrics[env])
