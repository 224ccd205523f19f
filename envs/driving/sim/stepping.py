"""Beginning episodes and stepping them, for a batch."""

import math

from simgym.jit import kernel
from simgym.utils.arrays import Array

from ..model import car
from ..model.geometry import pose_of
from ..model.kinds import STEERED
from ..model.routes import announce_turns
from ..model.scene import DT, EGO, TRAIL_TICKS, Record, Scene, scene_of
from ..rewards import Amounts, add_tick
from ..terminations import Rules, check_ending
from . import tracking
from .infractions import record_tick
from .scores import score
from .traffic import advance, replay, survey


@kernel
def leave_trail(scene: Scene, tick: int, seconds_ago: float) -> None:
    """Note the ego's state at `tick`, moved back by `seconds_ago` at its velocity."""
    ego, before = scene.users[EGO], scene.trail[(tick - 1) % TRAIL_TICKS]
    state = scene.trail[tick % TRAIL_TICKS]
    state.x, state.y = ego.x - ego.vx * seconds_ago, ego.y - ego.vy * seconds_ago
    state.ax = (ego.vx - before.vx) / DT if tick > 0 else 0.0
    state.ay = (ego.vy - before.vy) / DT if tick > 0 else 0.0
    state.vx, state.vy, state.speed = ego.vx, ego.vy, ego.speed
    state.heading = scene.status.heading


@kernel
def take_wheel(scene: Scene) -> None:
    """Start the ego on its route from where it is. Its past is at its present velocity."""
    status, ego = scene.status, scene.users[EGO]
    ego.mode, ego.lane, ego.desired_speed, ego.aim = STEERED, status.route, status.limit, 0.0
    _, _, cos, sin = pose_of(ego)
    status.heading, ego.vx, ego.vy = math.atan2(sin, cos), ego.speed * cos, ego.speed * sin
    car.locate(scene)
    status.start, scene.episode.gate = status.progress, ego.gate
    for ago in range(TRAIL_TICKS):
        leave_trail(scene, -ago, ago * DT)


@kernel
def begin(scenes: Scene, ids: Array) -> None:
    """Ready scenes that have just been laid out."""
    for env in ids:
        scene = scene_of(scenes, env)
        status = scene.status
        route = scene.lanes[status.route]
        announce_turns(scene.points[route.first : route.first + route.count])
        take_wheel(scene)
        for index in range(1, status.users):
            if scene.users[index].log_count:
                replay(scene, scene.users[index])
        survey(scene)


@kernel
def _violations(episode: Record) -> int:
    return int(episode.red_lights + episode.stop_signs + episode.failed_yields)


@kernel
def apply_actions(scene: Scene, actions: Array, arrivals: Array, plan: Record, now: int) -> None:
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
                tracking.read_plan(ego, actions[turn], plan)
            acceleration, steering = plan.acceleration, tracking.pursue(status, ego, plan)
            plan.ticks += ticks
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
    rewards: Array,
    amounts: Amounts,
    rules: Rules,
    first: int,
    last: int,
    ids: Array,
) -> None:
    """Take the step's ticks from `first` up to `last`.

    `actions` are [envs, turns, 1, 2] controls, or [envs, turns, 5, 2] waypoints in metres, which
    are read from where the ego is as they arrive. `arrivals` [envs, turns] are in ticks.
    `plans` and `rewards` [envs] are records, and `metrics` is [envs, METRICS].
    """
    for env in ids:
        scene = scene_of(scenes, env)
        status, episode = scene.status, scene.episode
        if episode.ended or episode.late:
            continue
        for now in range(first, last):
            progress, violations = status.progress, _violations(episode)
            apply_actions(scene, actions[env], arrivals[env], plans[env], now)
            car.locate(scene)
            advance(scene)
            leave_trail(scene, status.tick, 0.0)
            close_call = record_tick(scene, rules)
            check_ending(scene, rules)
            gained, violations = status.progress - progress, _violations(episode) - violations
            add_tick(scene, gained, close_call, violations, amounts, rewards[env])
            if episode.ended or episode.late:
                break
        score(status, episode, status.tick * DT, metrics[env])
