"""A map's lights and stop signs, and the cycles that an episode gives the lights.

Most maps have no cycles, and those that they have often let crossing streams go at once.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from simgym.jit import kernel
from simgym.jit.splitmix import mix, to_fraction
from simgym.utils.arrays import Array

from ..model import kinds as k
from ..model.scene import DT, NONE, Record, positions_of, record_type
from ..recorded import lines
from ..recorded.recording import Signal
from ..recorded.scenery import lay_signals

POST = record_type("sin cos x y", "junction phase phases", np.float32)
"""Where a signal stands. A stop sign has no `phases`, and a light is green in one of them."""
SAME_ROAD = 0.8
"""Two approaches whose cosine is further than this from 0 have green together."""
_SAME_JUNCTION = 55.0
_GREEN, _YELLOW, _ALL_RED = (6.0, 11.0), 4.0, 2.0


def place_signals(signals: list[Signal], nodes: Array, tree: KDTree) -> Array:
    """Mark the nodes that each signal's line lies on, and return the signals as `POST` rows.

    A line gets one signal for all turns, and a light rules over a sign.
    """
    kept: list[Signal] = []
    for signal in sorted(signals, key=_is_sign):
        near = np.array(tree.query_ball_point(signal.centre, 1.5 + signal.width / 2), int)
        away = positions_of(nodes[near]) - signal.centre
        facing = np.c_[nodes["cos"][near], nodes["sin"][near]] @ signal.direction > 0.7
        aside = np.abs(away @ lines.left_of(signal.direction))
        on_line = near[
            facing & (aside < 0.45 * signal.width) & (np.abs(away @ signal.direction) < 1.3)
        ]
        if len(on_line := on_line[nodes["signal"][on_line] == NONE]):
            nodes["signal"][on_line] = len(kept)
            kept.append(replace(signal, turns=(k.STRAIGHT, k.LEFT, k.RIGHT)))
    posts, (places, _) = np.zeros(len(kept), POST), lay_signals(kept, DT, 0, 1)
    for name in ("x", "y", "cos", "sin"):
        posts[name] = places[name]
    lights = kept[: sum(not _is_sign(signal) for signal in kept)]
    if lights:
        _group_lights(lights, posts[: len(lights)])
    return posts


def _is_sign(signal: Signal) -> bool:
    return bool((signal.colours == k.STOP_SIGN).all())


def _group_lights(lights: list[Signal], posts: Array) -> None:
    tree = KDTree([light.centre for light in lights])
    near = tree.sparse_distance_matrix(tree, _SAME_JUNCTION, output_type="coo_matrix")
    count, posts["junction"] = connected_components(near, directed=False)
    for junction in range(count):
        roads: list[Array] = []
        for index in (members := np.flatnonzero(posts["junction"] == junction)):
            direction = lights[index].direction
            fits = [abs(road @ direction) > SAME_ROAD for road in roads]
            posts["phase"][index] = [*fits, True].index(True)
            roads += [direction] * (not any(fits))
        posts["phases"][members] = max(len(roads), 2)


@kernel
def write_colours(post: Record, seed: int, colours: Array) -> None:
    """Write what a signal shows in each tick. The lights of a junction agree for one `seed`."""
    if not post.phases:
        colours[:] = k.STOP_SIGN
        return
    key = seed + 2 * post.junction
    green = _GREEN[0] + (_GREEN[1] - _GREEN[0]) * to_fraction(mix(key))
    turn = green + _YELLOW + _ALL_RED
    cycle = post.phases * turn
    time = (cycle * to_fraction(mix(key + 1)) + post.phase * turn) % cycle
    for tick in range(len(colours)):
        colours[tick] = k.GREEN if time < green else k.YELLOW if time < green + _YELLOW else k.RED
        time = time + DT if time + DT < cycle else 0.0
