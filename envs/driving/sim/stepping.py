"""Beginning episodes and stepping them, for a batch."""

import math

from simgym.envs.driving.model import car
from simgym.envs.driving.model.geometry import pose_of
from simgym.envs.driving.model.kinds import STEERED
from simgym.envs.driving.model.routes import announce_turns
from simgym.envs.driving.model.scene import DT, EGO, TRAIL_TICKS, Record, Scene, scene_of
from simgym.envs.driving.sim import tracking
from simgym.jit import kernel
from simgym.utils.arrays import Array

from .infractions import judge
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
    car.drive(scene.status, scene.users[EGO], acceleration, steering, DT)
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
def _obey(scene: Scene, actions: Array, arrivals: Array, plan: Array, now: int) -> None:
    """Move the ego through the step's tick `now`, under each action for as long as it holds."""
    status, ego = scene.status, scene.users[EGO]
    speed = ego.speed
    for turn in range(len(actions)):
        until = min(arrivals[turn + 1], now + 1.0) if turn + 1 < len(actions) else now + 1.0
        ticks = until - max(arrivals[turn], now)
        if ticks <= 0:
            continue
        if actions.shape[1] > 1:
            if arrivals[turn] >= now:
                tracking.store(tracking.read_plan(ego, actions[turn]), plan)
            followed = tracking.stored(plan)
            acceleration = followed.acceleration
            steering = tracking.pursue(status, ego, followed, plan[-1] * DT)
            plan[-1] += ticks
        else:
            acceleration, steering = car.from_action(ego, actions[turn, 0])
        car.drive(status, ego, acceleration, steering, ticks * DT)
    ego.acceleration = (ego.speed - speed) / DT


@kernel
def step(
    scenes: Scene,
    actions: Array,
    arrivals: Array,
    plans: Array,
    metrics: Array,
    terms: Array,
    first: int,
    last: int,
    ids: Array,
) -> None:
    """Take the step's ticks from `first` up to `last`.

    `actions` are [envs, turns, 1, 2] controls, or [envs, turns, 5, 2] waypoints in metres, which
    are read from where the ego is as they arrive. `arrivals` [envs, turns] are in ticks.
    """
    for env in ids:
        scene = scene_of(scenes, env)
        status, tally = scene.status, scene.tally
        if tally.ended or tally.late:
            continue
        violations = _violations(tally)
        for now in range(first, last):
            before = status.progress
            _obey(scene, actions[env], arrivals[env], plans[env], now)
            car.locate(scene)
            advance(scene)
            _leave_trail(scene, status.tick, 0.0)
            close = judge(scene)
            _reward(scene, status.progress - before, close, terms[env])
            if tally.ended or tally.late:
                break
        terms[env, 4] += (
            SUCCESS_REWARD * (tally.finished and not tally.failure)
            - CRASH_PENALTY * (tally.ended and not tally.finished)
            - VIOLATION_PENALTY * (_violations(tally) - violations)
        )
        score(status, tally, status.tick * DT, metrics[env])
