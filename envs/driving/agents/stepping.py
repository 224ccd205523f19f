"""Seating rows in their worlds, and stepping those."""

import numpy as np

from simgym.jit import kernel
from simgym.utils.arrays import Array

from ..model import car
from ..model import kinds as k
from ..model.geometry import box_of, overlap, touches_edge
from ..model.routes import announce_turns
from ..model.scene import EGO, EPISODE, NONE, Record, Scene, scene_of
from ..rewards import Amounts, add_tick
from ..sim.infractions import cross_lines, is_close_call
from ..sim.stepping import apply_actions, leave_trail, take_wheel
from ..sim.traffic import advance, leave_log, survey
from ..terminations import COLLISION, Rules, break_rule, check_ending
from ..towns import room
from ..towns.town import time_limit
from .seats import NEAR_EDGES, Fleet, gather_edges, view_of

_BLANK_EPISODE = np.zeros(1, EPISODE)
_LEAST_METRES = 5.0
_EDGE_TICKS, _EDGE_REACH = 10, 2.5
"""A row's edges last for a second, in which a car goes at most this many metres over its speed."""


@kernel
def announce_all_turns(worlds: Scene, world: int) -> None:
    """Set the commands of all lanes of a world that has just been laid out."""
    for index in range(worlds.status[world].lanes):
        lane = worlds.lanes[world, index]
        announce_turns(worlds.points[world, lane.first : lane.first + lane.count])


@kernel
def _meet(world: Scene, own: int) -> tuple[bool, bool]:
    """Whether the user `own` touches anyone, and whether it is about to."""
    ego, touches, close = world.users[own], False, False
    for index in range(world.status.users):
        other = world.users[index]
        closing = abs(other.vx - ego.vx) + abs(other.vy - ego.vy)
        reach = ego.half_length + other.half_length + other.half_width + 1.5 + 0.9 * closing
        near = max(abs(other.x - ego.x), abs(other.y - ego.y)) < reach
        if near and index != own and other.mode != k.ABSENT:
            touches = touches or overlap(box_of(ego, 0.0), box_of(other, 0.0))
            close = close or is_close_call(ego, other)
    return touches, close


@kernel
def _can_be_taken(world: Scene, seat: Record) -> bool:
    user = world.users[seat.user]
    return bool(
        (user.mode == k.DRIVING or user.mode == k.REPLAYED)
        and seat.goal - user.s > _LEAST_METRES
        and not touches_edge(world.edges[: world.status.edges], box_of(user, 0.0))
        and not _meet(world, seat.user)[0]
    )


@kernel
def take_seats(fleet: Fleet, index: int, rows: Array) -> int:
    """Give the first of `rows` the free cars of the world `index`. Return how many got one."""
    world, taken, replayed = scene_of(fleet.worlds, index), 0, False
    for number in range(fleet.seats.shape[1]):
        seat = fleet.seats[index, number]
        if taken == len(rows) or seat.user == NONE or seat.row != NONE:
            continue
        if seat.user != EGO and not _can_be_taken(world, seat):
            continue
        row, user, taken = rows[taken], world.users[seat.user], taken + 1
        seat.row, fleet.places[row, 0], fleet.places[row, 1] = row, index, seat.user
        fleet.rows.status[row], fleet.rows.episode[row] = world.status, _BLANK_EPISODE[0]
        if user.mode == k.REPLAYED:
            leave_log(world, user)
            replayed = True
        scene = view_of(fleet, row)
        status, user.act, user.log_count = scene.status, k.IDLE, 0
        status.tick, status.route, status.goal, status.limit = 0, user.lane, seat.goal, seat.limit
        take_wheel(scene)
        status.seconds = seat.seconds or min(time_limit(scene), room.SECONDS)
    if replayed:  # it has not yet looked for its leader
        survey(world)
    return taken


@kernel
def _clear_away(fleet: Fleet, index: int, live: Array) -> bool:
    """Remove the cars whose episodes have ended, or whose rows have gone. Return if any is left."""
    left = False
    for number in range(fleet.seats.shape[1]):
        seat = fleet.seats[index, number]
        if seat.row == NONE:
            continue
        episode, place = fleet.rows.episode[seat.row], fleet.places[seat.row]
        seated = live[seat.row] and place[0] == index and place[1] == seat.user
        if seated and not (episode.ended or episode.late):
            left = True
        else:
            fleet.worlds.users[index, seat.user].mode = k.ABSENT
            seat.user = seat.row = NONE
    return left


@kernel
def _judge(
    fleet: Fleet, world: Scene, seat: Record, amounts: Amounts, rules: Rules, values: Record
) -> None:
    status, ego = fleet.rows.status[seat.row], world.users[seat.user]
    if status.tick % _EDGE_TICKS == 0:
        reach = ego.half_length + ego.half_width + ego.speed + _EDGE_REACH
        edges = world.edges[: world.status.edges]
        count = gather_edges(edges, ego, reach, fleet.rows.edges[seat.row])
        status.edges = count if count <= NEAR_EDGES else len(edges)
    scene = view_of(fleet, seat.row)
    status.tick, status.light_clock = status.tick + 1, world.status.light_clock
    leave_trail(scene, status.tick, 0.0)
    episode = scene.episode
    violations = episode.red_lights + episode.stop_signs
    cross_lines(scene, ego)
    violations, episode.failure = episode.red_lights + episode.stop_signs - violations, 0
    touches, close = _meet(world, seat.user)
    episode.vehicles |= touches
    if not (touches and break_rule(episode, COLLISION, rules)):
        check_ending(scene, rules)
    gained = status.progress - status.start - episode.distance
    episode.distance = status.progress - status.start
    add_tick(scene, gained, close, violations, amounts, values)


@kernel
def step(
    fleet: Fleet,
    live: Array,
    actions: Array,
    arrivals: Array,
    plans: Array,
    rewards: Array,
    amounts: Amounts,
    rules: Rules,
    ticks: int,
    ids: Array,
) -> None:
    """Take a step of `ticks` in the worlds `ids`. The arrays are by row, as in sim/stepping.py.

    All cars move before any is judged, and all are judged before any is removed, so a collision
    ends both. A row's `episode.distance` is how far along its route it has come.
    """
    for index in ids:
        world = scene_of(fleet.worlds, index)
        for now in range(ticks + 1):
            if not _clear_away(fleet, index, live) or now == ticks:
                break
            for number in range(fleet.seats.shape[1]):
                seat = fleet.seats[index, number]
                row = seat.row
                if row != NONE:
                    scene = view_of(fleet, row)
                    apply_actions(scene, actions[row], arrivals[row], plans[row], now)
                    car.locate(scene)
                    if seat.user == EGO:  # a family's hazards are cued by it
                        world.status.progress = scene.status.progress
            advance(world)
            for number in range(fleet.seats.shape[1]):
                seat = fleet.seats[index, number]
                if seat.row != NONE:
                    _judge(fleet, world, seat, amounts, rules, rewards[seat.row])
