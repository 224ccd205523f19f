"""The vectors of the observation. All are in the ego's frame: x ahead and y to the left."""

import numpy as np

from simgym.jit import kernel
from simgym.jit.spatial import clamp
from simgym.utils.arrays import Array

from ..model import kinds as k
from ..model.following import bend_speed
from ..model.geometry import point_at, pose_at, pose_of, rotated_into, seen_from
from ..model.rules import shown, to_line
from ..model.scene import (
    EGO,
    NONE,
    SENSING_RANGE,
    TRAIL_TICKS,
    Record,
    Scene,
    scene_of,
)
from . import route

PAST_STATES, STATE_TICKS = 7, 5
NEAREST_USERS = 8
BOUND = 1000.0
"""No observed value is larger. Only an ego that has left its route for good would pass it."""
_LANE_AHEAD = (5.0, 10.0, 20.0, 40.0)

DELAYS = ("observation_delay", "action_delay")
"""The disturbances whose seconds are the part `delay`. The env fills it in."""

_MOTION = {"x": 1.0, "y": 1.0, "vx": 2.0, "vy": 2.0, "ax": 2.0, "ay": 2.0}
_ROAD = {
    **{"offset": 1.0, "heading_sin": 0.1, "heading_cos": 0.1, "curvature": 0.01},
    **{f"lane_{axis}_{ahead:g}": 1.0 for ahead in _LANE_AHEAD for axis in "xy"},
    **{"speed": 2.0, "allowed_speed": 0.0, "steering": 0.05, "gap": 5.0, "closing": 2.0},
    **{"line": 5.0, "green": 0.0, "yellow": 0.0, "red": 0.0, "stop_due": 0.0},
    **{"lane_left": 0.0, "lane_right": 0.0, "width": 0.0, "to_goal": 0.0},
}
_USER = {
    **{"present": 0.0, "x": 2.0, "y": 2.0, "vx": 2.0, "vy": 2.0, "cos": 0.1, "sin": 0.1},
    **{"length": 0.0, "width": 0.0, "vulnerable": 0.0},
}
NOISE = {
    "ego": {
        f"{name}_{(state + 1 - PAST_STATES) / 2:g}": noise
        for state in range(PAST_STATES)
        for name, noise in _MOTION.items()
    }
    | {"steering": 0.05, "speed_limit": 0.0},
    "command": dict.fromkeys(k.COMMANDS, 0.0),
    "route": route.NOISE,
    "delay": dict.fromkeys(DELAYS, 0.0),
    "road": _ROAD,
    "users": {f"{name}_{n}": noise for n in range(NEAREST_USERS) for name, noise in _USER.items()},
}
"""Each part's values by name, with their shares of `observation_noise`."""
_USER_SIZE = len(_USER)


@kernel
def sense_ego(scene: Scene, row: Array) -> None:
    """Write the part `ego`."""
    status, pose = scene.status, pose_of(scene.users[EGO])
    for number in range(PAST_STATES):
        tick = status.tick - (PAST_STATES - 1 - number) * STATE_TICKS
        state, at = scene.trail[tick % TRAIL_TICKS], 6 * number
        row[at], row[at + 1] = seen_from(pose, state.x, state.y)
        row[at + 2], row[at + 3] = rotated_into(pose, state.vx, state.vy)
        row[at + 4], row[at + 5] = rotated_into(pose, state.ax, state.ay)
    row[-2], row[-1] = status.steering, status.limit


@kernel
def sense_road(scene: Scene, ego: Record, row: Array) -> None:
    """Write the part `road` into a row of zeros."""
    status, points, lane, pose = scene.status, scene.points, scene.lanes[ego.lane], pose_of(ego)
    row[2], row[1] = rotated_into(pose_at(points, lane, ego.s, 0.0), ego.cos, ego.sin)
    row[0], row[3] = ego.d, point_at(points, lane, ego.s).curvature
    for number, ahead in enumerate(_LANE_AHEAD):
        x, y, _, _ = pose_at(points, lane, ego.s + ahead, 0.0)
        row[4 + 2 * number], row[5 + 2 * number] = seen_from(pose, x, y)
    row[12], row[13] = ego.speed, min(status.limit, bend_speed(points, lane, ego))
    row[14], row[15] = status.steering, min(ego.gap, SENSING_RANGE)
    row[16], row[17] = (ego.speed - ego.leader_speed) * (ego.gap < SENSING_RANGE), SENSING_RANGE
    if scene.episode.gate != NONE and to_line(scene.gates[scene.episode.gate], ego) < SENSING_RANGE:
        gate = scene.gates[scene.episode.gate]
        colour, row[17] = shown(scene, gate.signal), to_line(gate, ego)
        row[18], row[19], row[20] = colour == k.GREEN, colour == k.YELLOW, colour == k.RED
        row[21] = colour == k.STOP_SIGN and not ego.waited
    row[22], row[23], row[24] = lane.left != NONE, lane.right != NONE, lane.width
    row[25] = min(status.goal - status.progress, SENSING_RANGE)
    for at in range(len(row)):
        row[at] = clamp(row[at], -BOUND, BOUND)


@kernel
def sense_users(scene: Scene, own: int, row: Array, nearest: Array) -> int:
    """Write the part `users` of the user `own` into a row of zeros, and return how many it shows.

    `nearest` [users + 1, 2] gets their squared distances and indices.
    """
    ego = scene.users[own]
    count, pose = 0, pose_of(ego)
    for index in range(scene.status.users):
        other = scene.users[index]
        squared, at = (other.x - ego.x) ** 2 + (other.y - ego.y) ** 2, count
        if index == own or other.mode == k.ABSENT or squared > SENSING_RANGE**2:
            continue
        while at and nearest[at - 1, 0] > squared:
            nearest[at, 0], nearest[at, 1], at = nearest[at - 1, 0], nearest[at - 1, 1], at - 1
        nearest[at, 0], nearest[at, 1], count = squared, index, min(count + 1, NEAREST_USERS)
    for number in range(count):
        other, at = scene.users[int(nearest[number, 1])], _USER_SIZE * number
        row[at + 1], row[at + 2] = seen_from(pose, other.x, other.y)
        row[at + 3], row[at + 4] = rotated_into(pose, other.vx - ego.vx, other.vy - ego.vy)
        row[at + 5], row[at + 6] = rotated_into(pose, other.cos, other.sin)
        row[at], row[at + 7], row[at + 8] = 1.0, 2 * other.half_length, 2 * other.half_width
        row[at + 9] = k.CYCLIST <= other.kind <= k.ANIMAL
    return count


@kernel
def _sense(scenes: Scene, parts: tuple[Array, ...], nearest: Array) -> None:
    ego_rows, commands, routes, _, roads, users = parts
    for env in range(len(ego_rows)):
        scene = scene_of(scenes, env)
        status, ego = scene.status, scene.users[EGO]
        sense_ego(scene, ego_rows[env])
        here = point_at(scene.points, scene.lanes[status.route], status.progress)
        commands[env, here.command] = 1.0
        if len(routes):
            route.sense_route(scene, BOUND, routes[env])
        if len(roads):
            sense_road(scene, ego, roads[env])
            sense_users(scene, EGO, users[env], nearest)


def part_names(state: bool, navigation: bool) -> list[str]:
    """Return the names of the vector parts, with or without those of `obs=state` and those of
    `navigation`."""
    return ["ego", "command", *("route", "delay") * navigation, *("road", "users") * state]


def sense(scenes: Scene, state: bool, navigation: bool = False) -> dict[str, Array]:
    """Return the vector parts as new arrays of float32 [envs, values]."""
    names, count = part_names(state, navigation), len(scenes.status)
    parts = {
        name: np.zeros((count * (name in names), len(values)), np.float32)
        for name, values in NOISE.items()
    }
    _sense(scenes, tuple(parts.values()), np.empty((NEAREST_USERS + 1, 2)))
    return {name: parts[name] for name in names}
