"""A log passes, unless it really crashes."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.envs.driving.helpers import finish, make

TIMES = np.arange(91) / 10
STRAIGHT = np.c_[20 + 8 * TIMES, 0 * TIMES]
both_actions = pytest.mark.parametrize("action", ["control", "trajectory"])


def _points(line):
    return [{"x": x, "y": y} for x, y in np.asarray(line, float).tolist()]


def car(places, headings=None):
    if headings is None:
        headings = np.angle(np.gradient(places @ [1, 1j]))
    sizes = {"type": "vehicle", "length": 4.5, "width": 1.85, "valid": [True] * len(places)}
    return sizes | {"position": _points(places), "heading": list(headings)}


def road(kind, *line):
    return {"type": kind, "geometry": _points(line)}


LANES = [road("lane", (0, 0), (60, 0)), road("lane", (60, 0), (200, 0))]


def scene(cars, roads=LANES, **more):
    path = Path(f"{len(list(Path().iterdir()))}.json")
    path.write_text(json.dumps({"objects": cars, "roads": roads} | more))
    return path


def failure(path, act=None, ego=0, **settings):
    env = make(path, ego=ego, **{"expert": "log"} | settings)
    return finish(env, act and (lambda: np.array([act])))["failure"][0]


def bend(s, radius, left=0.0):
    """A line that turns left by a quarter from s = 60."""
    angle = np.clip((s - 60) / radius, 0, np.pi / 2)
    x = np.minimum(s, 60) + (radius - left) * np.sin(angle)
    y = radius - (radius - left) * np.cos(angle) + np.maximum(s - 60 - radius * np.pi / 2, 0)
    return np.c_[x, y]


def corner(radius, half_width):
    s = np.arange(0, 300, 0.5)
    edges = bend(s, radius, -half_width), bend(s, radius, half_width)[::-1]
    return [road("lane", *bend(s, radius)), *(road("road_edge", *edge) for edge in edges)]


@both_actions
def test_a_tight_corner_has_room_for_the_log_and_still_an_edge(action):
    path = scene([car(bend(35 + 5.5 * TIMES, 5.0))], corner(5.0, 1.5))
    assert failure(path, action=action) == ""
    assert failure(path, act=(0.0, 0.0)) == "off_road"


@both_actions
def test_a_log_that_no_tyres_could_follow_is_slowed_for_its_bend(action):
    path = scene([car(bend(10 + 22 * TIMES, 15.0))], corner(15.0, 2.0))
    info = finish(make(path, expert="log", action=action))
    assert info["is_success"][0]
    assert info["metrics"]["log_ade"][0] > 5


def test_an_edge_across_the_road_has_a_gap_and_no_walls_along_the_lane():
    bridge = [road("road_edge", (x, -30 * way), (x, 30 * way)) for x, way in ((78, 1), (70, -1))]
    edges = make(scene([car(STRAIGHT)], LANES + bridge)).scenes.edges[0]
    ends = np.abs(edges["y"]) - np.abs(edges["sin"]) * edges["half_length"]
    assert ends[edges["half_length"] > 0].min() == pytest.approx(1.225, abs=0.05)


@both_actions
def test_the_ego_may_roll_through_a_stop_sign_as_its_log_did_and_no_faster(action):
    speeds = 2 + np.abs(TIMES - 4) * 1.5
    log = np.c_[36 + speeds.cumsum() / 10, 0 * TIMES]
    path = scene([car(log)], [*LANES, road("stop_sign", (60, -3))])
    assert failure(path, action=action) == ""
    assert failure(path, act=(-0.05, 0.0)) == "stop_sign"


@both_actions
def test_a_light_still_counts_where_the_log_waits_right_at_its_line(action):
    moving = np.maximum(3 - TIMES, 0) ** 2 * -1.5 + np.maximum(TIMES - 5.5, 0) ** 2
    lights = {"1": {"state": ["stop"] * 52 + ["go"] * 39}}
    path = scene([car(np.c_[57.55 + moving, 0 * TIMES], 0 * TIMES)], tl_states=lights)
    assert failure(path, action=action) == ""
    assert failure(path, act=(0.0, 0.0)) == "red_light"


@pytest.mark.parametrize(("overlap", "outcome"), [(0.2, ""), (0.8, "collision")])
def test_a_graze_is_noise_and_a_deep_overlap_is_a_crash(overlap, outcome):
    parked = car(np.tile((60, 1.85 - overlap), (91, 1)), 0 * TIMES)
    assert failure(scene([car(STRAIGHT), parked])) == outcome


@both_actions
def test_an_ego_that_backs_out_starts_once_it_goes_forward(action):
    log = np.c_[30 + 0.9 * (TIMES - 3) ** 2, 0 * TIMES]
    path = scene([car(log, 0 * TIMES)])
    assert make(path).pose[0, 0] == pytest.approx(30, abs=0.1)
    assert failure(path, action=action) == ""
