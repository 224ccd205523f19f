"""Delays that end inside a step, in each task."""

import sys

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import simgym
from simgym.latency import Latency
from simgym.latency.schedule import Schedule
from simgym.policies.runner import Runner
from tests.conftest import HUMANOID, ROOT
from tests.helpers import assert_same
from tests.toys import REACH

DRIVE, PICK = "simgym/Drive-v0", "simgym/ArmPick-v0"
TASKS = {
    "humanoid": (HUMANOID, {"start": "first"}),
    "arm": (PICK, {"obs": "state"}),
    "controls": (DRIVE, {"obs": "state", "scenes": "multilane"}),
    "waypoints": (DRIVE, {"obs": "state", "scenes": "multilane", "action": "trajectory"}),
    "own": (REACH, {}),
}
SHARES = (0, 0.01, 0.25, 0.5, 0.75, 0.99, 1)


def make(task, **more):
    env_id, settings = TASKS[task]
    return gym.make_vec(env_id, 1, num_threads=1, **settings | more)


def delayed(task, name, share, **more):
    ms = 1000 * share * make(task, **more).control_dt
    return make(task, disturbances={name: {"ms": ms}}, **more)


def command(env):
    """One that differs from doing nothing: waypoints that go more slowly, or a steady push."""
    hold = env.hold_action()
    return 0.9 * hold if hold.shape[1] == 10 else np.full_like(hold, 0.2)


def place(env):
    for name in ("pose", "position"):
        if hasattr(env, name):
            return getattr(env, name)[0].copy()
    return (env.qpos[0, :6] if hasattr(env, "cell") else env.qpos[0, 7:]).copy()


def assert_ordered(places):
    """Each lies further along the way from no delay to a step's, and the ends join up."""
    way = places[-1] - places[0]
    along = (np.array(places) - places[0]) @ way / (way @ way)
    assert (np.diff(along) > 1e-6).all(), along
    np.testing.assert_allclose(along, SHARES, atol=0.3)
    assert along[1] < 0.03
    assert along[-2] > 0.97


class Steady:
    def __init__(self, action):
        self.action = action

    def decide(self, obs, time):
        return self.action[:, None]


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_late_actions_and_latency_act_at_their_own_length(task):
    places = []
    for share in SHARES:
        env, waiting = delayed(task, "action_delay", share), make(task)
        env.reset(seed=0)
        obs, _ = waiting.reset(seed=0)
        action, dt = command(env), env.control_dt
        runner = Runner(Steady(action), env.single_observation_space, env.single_action_space, dt)
        runner.set_latency(Latency(ms=1000 * share * dt), env=waiting)
        for _ in range(2):
            info = env.step(action)[4]
            obs, *_ = waiting.step(runner.act(obs))
        if share:
            assert info["disturbances"]["action_delay"]["ms"] == pytest.approx(1000 * share * dt)
        np.testing.assert_allclose(place(waiting), place(env), atol=1e-6)
        places.append(place(env))
    assert_ordered(places)


@pytest.mark.parametrize("task", TASKS)
def test_late_observations_are_as_old_as_the_delay(task):
    seen = []
    for share in SHARES:
        env = delayed(task, "observation_delay", share)
        env.reset(seed=0)
        action = command(env)
        for _ in range(3):
            obs, *_ = env.step(action)
        seen.append(obs[next(key for key in ("proprio", "road", "offset") if key in obs)][0])
    assert_ordered(np.array(seen)[:, :3] if task == "arm" else seen)


def test_a_late_observation_of_the_road_is_that_of_its_own_tick():
    """In steps of 100 ms, 200 ms is a whole number. In steps of 500 ms it must come to the same."""
    settings = {"scenes": "multilane", "image_size": (48, 24), "num_threads": 1}
    late = {"observation_delay": {"ms": 200}}
    fine = gym.make_vec(DRIVE, 1, disturbances=late, **settings)
    coarse, prompt = (
        gym.make_vec(DRIVE, 1, action="trajectory", disturbances=one, **settings)
        for one in (late, {})
    )
    for env in (fine, coarse, prompt):
        env.reset(seed=1)
        for _ in range(round(1 / env.control_dt)):
            env.seen = env.step(env.hold_action())[0]
    gaps = [np.abs(env.seen["image"] - 1.0 * fine.seen["image"]).mean() for env in (coarse, prompt)]
    assert gaps[0] < gaps[1] / 10


def test_a_late_image_of_the_arm_is_drawn_and_not_blended():
    frames = []
    for share in (0, 0.5, 1):
        env = delayed("arm", "observation_delay", share, obs="pixels", image_size=32)
        env.reset(seed=0)
        frames.append([env.step([[1, 1, 0, 0, 0]])[0]["wrist_image"] for _ in range(3)][-1])
    now, between, before = np.array(frames, float)
    assert min(np.abs(between - end).mean() for end in (now, before)) > 1
    assert np.abs(between - before).mean() < np.abs(now - before).mean()
    assert (
        (between < np.minimum(now, before) - 20) | (between > np.maximum(now, before) + 20)
    ).any()


@pytest.mark.parametrize("name", ["action_delay", "observation_delay"])
def test_a_users_mujoco_task_and_a_wrapped_one_split_steps_too(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    putt = __import__("putt")
    del sys.modules["putt"], gym.registry["Putt-v0"]
    seen = []
    for share in SHARES:
        late = {name: {"ms": 1000 * share * putt.Putt.control_dt}}
        own = putt.Putt(cameras=False, disturbances=late)
        views = []
        for env in (own, simgym.Disturb(putt.Putt(cameras=False), late)):
            env.reset(seed=0)
            views.append([env.step(np.full((1, 2), 0.5))[0]["proprio"] for _ in range(3)][-1][0])
        assert_same(*views)
        seen.append(views[0])
    assert_ordered(seen)


@pytest.mark.parametrize(
    "lost", [{"action_delay": {"ms": 1200}}, {"action_dropout": {"probability": 1}}]
)
def test_the_car_goes_straight_on_until_its_first_plan_arrives(lost):
    env = make("waypoints", disturbances=lost)
    env.reset(seed=0)
    speed = env.pose[0, 3]
    for _ in range(2):
        env.step(np.zeros((1, 10)))
    assert env.pose[0, 3] == pytest.approx(speed, abs=0.01)


@pytest.mark.parametrize("task", ["humanoid", "arm", "waypoints"])
def test_a_snapshot_holds_what_is_on_its_way(task):
    ms = 1700 * make(task).control_dt
    late = {name: {"ms": ms, "vary": True} for name in ("action_delay", "observation_delay")}
    env, twin = (make(task, disturbances=late) for _ in "ab")
    env.reset(seed=3)
    action = command(env)
    for share in (1, 0.95, 0.9):
        obs, *_ = env.step(share * action)
    assert_same(twin.set_state(env.get_state()), obs)
    for _ in range(3):
        assert_same(twin.step(action)[:4], env.step(action)[:4])


@given(st.lists(st.floats(-1, 2), min_size=2, max_size=2), st.integers(1, 6))
def test_the_shares_of_a_schedule_are_those_of_a_fine_clock(arrivals, substeps):
    arrivals = np.array([[-1, *sorted(arrivals)]])
    times = (np.arange(1000 * substeps) + 0.5) / (1000 * substeps)
    in_force = np.eye(3)[(times[:, None] >= arrivals).sum(1) - 1]
    expected = in_force.reshape(substeps, -1, 3).mean(1)
    shares = Schedule(np.zeros((1, 3, 1)), arrivals).shares(substeps)[0]
    np.testing.assert_allclose(shares, expected, atol=2e-3)
