"""NAVSIM's rules, by hand and against a plain reading of them over whole episodes."""

import numpy as np
import pytest
import shapely

from simgym.envs.driving.model import kinds as k
from simgym.envs.driving.model.scene import EGO, EPISODE, USER
from tests.envs.driving.helpers import empty_road, finish, make, polygon, put

COAST = np.zeros((1, 2))


def _shift_left(env, metres):
    ego = env.scenes.users[0, EGO]
    ego["x"], ego["y"] = ego["x"] - metres * ego["sin"], ego["y"] + metres * ego["cos"]


@pytest.mark.parametrize(
    ("kind", "ahead", "left", "turn", "shift", "nc"),
    [
        (k.CAR, 1.0, -4.0, np.pi / 2, 0.0, 1),
        (k.CAR, 1.0, -4.0, np.pi / 2, 1.3, 0),
        (k.CAR, 4.0, -4.0, np.pi / 2, 0.0, 0),
        (k.CYCLIST, 0.0, -1.3, 0.05, 0.0, 1),
    ],
)
def test_a_hit_in_the_side_fails_the_task_but_counts_for_pdms_only_across_lanes(
    kind, ahead, left, turn, shift, nc
):
    env = empty_road()
    _shift_left(env, shift)
    put(env, kind, ahead, left, env.pose[0, 3], turn)
    _, _, terminated, _, info = env.step(COAST)
    assert (terminated[0], info["failure"][0]) == (True, "collision")
    assert (info["metrics"]["collisions"][0], info["metrics"]["pdms_nc"][0]) == (1, nc)


@pytest.mark.parametrize(("gap", "later", "safe"), [(8.8, 0, 0), (9.7, 0, 1), (8.8, 10, 1)])
def test_the_time_to_collision_is_against_where_the_other_really_goes(gap, later, safe):
    """The ego closes in at 10 m/s. Then it brakes, and the other may speed up."""
    env = empty_road()
    other = put(env, k.CAR, 4.5 + gap, speed=env.pose[0, 3] - 10)
    env.step(np.array([[-1.0, 0]]))
    other["speed"] += later
    for _ in range(10):
        info = env.step(np.array([[-1.0, 0]]))[4]
    assert (info["metrics"]["pdms_ttc"][0], info["metrics"]["collisions"][0]) == (safe, 0)


def _ttc(ticks):
    """`ticks` are one env's users, and whether the ego straddled lanes or was in a junction."""
    box, ignored = ["x", "y", "cos", "sin", "half_length", "half_width"], set()
    for tick, (users, exposed) in enumerate(ticks):
        x, y, cos, sin, half_length, half_width = users[EGO][box].tolist()
        place, facing, speed = complex(x, y), complex(cos, sin), users[EGO]["speed"]
        for lag in range(0, min(10, len(ticks) - tick) * (speed >= 0.005), 3):
            there, others = place + facing * speed * lag / 10, ticks[tick + lag][0]
            centres = others["x"] + 1j * others["y"]
            near = (abs(centres - there) < 9) & (others["mode"] != k.ABSENT)
            for index in set(np.flatnonzero(near)) - ignored - {EGO}:
                own = polygon(there.real, there.imag, cos, sin, half_length, half_width)
                if shapely.intersects(own, polygon(*others[index][box].tolist())):
                    bearing = np.angle((centres[index] - place) / facing + 0.6 * half_length, True)
                    if abs(bearing) < (150 if exposed else 30):
                        return 0
                    ignored.add(index)
    return 1


def test_the_time_to_collision_agrees_with_a_pass_over_the_finished_episode():
    env = make(["following", "pedestrian", "oncoming", "stop_sign"], 12, expert="blind")
    logs, live = [[] for _ in range(12)], np.ones(12, bool)

    def keep(going):
        for row in np.flatnonzero(live):
            users = env.scenes.users[row, : env.scenes.status["users"][row]]
            logs[row].append((users.copy(), env.scenes.episode["exposed"][row] & 1))
        live[:] = going

    keep(live)
    scored = finish(env, watch=keep)["metrics"]["pdms_ttc"].tolist()
    assert scored == [_ttc(ticks) for ticks in logs]
    assert set(scored) == {0, 1}


def test_records_are_as_long_as_in_released_checkpoints():
    assert (USER.itemsize, EPISODE.itemsize) == (35 * 8, 19 * 8)
