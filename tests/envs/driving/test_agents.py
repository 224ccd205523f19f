import copy
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

import simgym
from simgym.envs.driving.agents.follower import RouteFollower
from simgym.envs.driving.agents.sensing import NOISE
from simgym.envs.driving.model import kinds as k
from simgym.utils.arrays import take
from tests.envs.driving.helpers import DRIVE, make, outlines
from tests.envs.driving.recordings import commonroad

AGENTS = "simgym/DriveAgents-v0"


def parallel(seed=0, **settings):
    env = simgym.make_parallel_env(DRIVE, **settings)
    return env, env.reset(seed=seed)[0]


def follow(env, road):
    follower = RouteFollower(env.single_observation_space, env.single_action_space)
    return follower.decide({"road": road}, None)[:, 0]


def play(env, obs):
    """Follow the routes to the end, and return each agent's last info with its number of steps."""
    last, steps = {}, 0
    while names := env.agents:
        actions = follow(env.batch, np.stack([obs[name]["road"] for name in names]))
        obs, *_, infos = env.step(dict(zip(names, actions, strict=True)))
        steps += 1
        last |= {name: info | {"steps": steps} for name, info in infos.items()}
    return last


def cars_of(batch, row=0):
    worlds, world = batch.worlds.fleet.worlds, batch.world[row]
    return worlds.users[world, : worlds.status["users"][world]]


def assert_same(a, b):
    assert a.keys() == b.keys()
    for name in a:
        np.testing.assert_array_equal(a[name], b[name], name)


@pytest.mark.filterwarnings("ignore:No agents present but not all")
@pytest.mark.parametrize(
    "settings",
    [{}, {"scenes": "all", "action": "trajectory"}, {"agents": 4, "disturbances": "realistic"}],
)
def test_pettingzoos_own_tests_pass(settings):
    parallel_api_test(simgym.make_parallel_env(DRIVE, max_episode_steps=30, **settings), 40)
    parallel_seed_test(lambda: simgym.make_parallel_env(DRIVE, **settings))


def test_cars_start_apart_and_meet_at_the_junction():
    env, obs = parallel(scenes="boulevard")
    assert len(env.agents) == 32
    assert all(env.observation_space(name).contains(obs[name]) for name in obs)
    boxes = outlines(cars_of(env.batch))
    assert not any(a.intersects(b) for n, a in enumerate(boxes) for b in boxes[:n])
    assert env.batch.worlds.fleet.worlds.gates["conflicts"][env.batch.world[0]].any()
    last = play(env, obs).values()
    assert {info["failure"] for info in last} == {"", "collision"}
    crashes = [info["steps"] for info in last if info["failure"]]
    assert min(map(crashes.count, crashes)) >= 2
    assert all(info["is_success"] == (info["metrics"]["route_completion"] == 1) for info in last)


def test_a_collision_ends_both_cars_and_removes_them():
    env, _ = parallel(scenes="multilane", agents=3)
    first, second = env.batch.worlds.fleet.places[:2, 1]
    cars = cars_of(env.batch)
    for name in ("x", "y", "lane", "s"):
        cars[name][second] = cars[name][first]
    _, rewards, terminated, _, infos = env.step(dict.fromkeys(env.agents, (0, 0)))
    assert list(terminated.values()) == [True, True, False]
    assert [info["failure"] for info in infos.values()] == ["collision", "collision", ""]
    assert max(rewards["car_0"], rewards["car_1"]) < -4
    assert env.agents == ["car_2"]
    assert (cars["mode"][[first, second]] == k.ABSENT).all()


@pytest.mark.parametrize(("action", "failure"), [((0, 1), "off_road"), ((-1, 0), "timeout")])
def test_leaving_the_road_and_standing_are_failures(action, failure):
    env, _ = parallel(scenes="roundabout", agents=1)
    while env.agents:
        _, _, _, truncated, infos = env.step({"car_0": action})
    assert (infos["car_0"]["failure"], infos["car_0"]["is_success"]) == (failure, False)
    assert truncated["car_0"] == (failure == "timeout")
    assert infos["car_0"]["reward_terms"]["idling"] == pytest.approx(-0.1 * truncated["car_0"])


@pytest.mark.parametrize("scenes", ["lights", "road.xml"])
def test_one_agent_drives_and_observes_as_the_ego_does(scenes):
    commonroad()
    ego, agent = make(scenes, seed=3), gym.make_vec(AGENTS, 1, scenes=scenes, agents=1)
    agent.reset(seed=3)
    for _ in range(25):
        action = ego.expert_action()
        (wanted, reward, *_), (seen, *_, info) = ego.step(action), agent.step(action)
        for name, part in wanted.items():
            np.testing.assert_allclose(seen[name], part, atol=1e-4, err_msg=name)
        terms = info["reward_terms"]
        own = sum(terms[name] for name in terms if name != "idling" and name[0] != "_")
        assert own == pytest.approx(reward)


def test_the_agents_of_a_recording_are_its_egos_that_are_under_way():
    env = simgym.make_parallel_env(DRIVE, scenes=str(commonroad()))
    obs, _ = env.reset(seed=0, options={"ego": "1"})
    assert env.agents == ["car_0", "car_1"]
    for row, ego in enumerate("12"):
        alone = make("road.xml", options={"ego": ego})
        np.testing.assert_allclose(env.batch.pose[row], alone.pose[0], atol=1e-3)
    assert all(info["is_success"] for info in play(env, obs).values())


@pytest.mark.parametrize("scenes", ["multilane", "motorway"])
@pytest.mark.parametrize(
    ("settings", "learners", "cars"),
    [({"agents": 6}, 6, 6), ({"vehicles": 6}, 7, 7), ({"agents": 2, "vehicles": 8}, 2, 9)],
)
def test_agents_and_vehicles_give_the_numbers_of_cars(scenes, settings, learners, cars):
    env, _ = parallel(scenes=scenes, **settings)
    modes = cars_of(env.batch)["mode"]
    assert (len(env.possible_agents), len(env.agents), len(modes)) == (learners, learners, cars)
    assert np.count_nonzero(modes == k.DRIVING) == cars - learners


def test_a_car_that_heads_across_the_route_is_a_meeting():
    env, _ = parallel(scenes="multilane", agents=1, vehicles=1)
    own, other = cars_of(env.batch)
    facing = complex(own["cos"], own["sin"])
    place = complex(own["x"], own["y"]) + facing * (20 - 8j)
    other["x"], other["y"], other["mode"], other["act"] = place.real, place.imag, k.STANDING, k.IDLE
    other["cos"], other["sin"], other["speed"] = -facing.imag, facing.real, 0.0
    own["speed"] = 0.0
    values = env.step({"car_0": (0, 0)})[0]["car_0"]["meetings"]
    seen = dict(zip(NOISE["meetings"], values, strict=True))
    assert (seen["present_0"], seen["present_1"]) == (1, 0)
    metres = -12 * np.log([seen["near_0"], seen["it_near_0"]])
    np.testing.assert_allclose([*metres, seen["sin_0"]], [17.6, 8, 1], atol=0.15, rtol=0.15)


def test_rows_keep_finding_cars_and_a_snapshot_replays_exactly():
    settings = {"scenes": ["roundabout", "lights", str(commonroad())], "agents": 8}
    env, other = (gym.make_vec(AGENTS, 24, **settings) for _ in range(2))
    obs, _ = env.reset(seed=0)

    def run(env, obs, steps):
        ended = 0
        for _ in range(steps):
            obs, _, terminated, *_ = env.step(follow(env, obs["road"]))
            driving = env.worlds.fleet.places[~terminated]
            assert len(np.unique(driving, axis=0)) == len(driving)
            ended += terminated.sum()
        assert ended > 10
        return obs

    obs = run(env, obs, 200)
    state, twin = env.get_state(), copy.deepcopy(env)
    wanted = run(env, obs, 120)
    assert_same(run(other, other.set_state(state), 120), wanted)
    assert_same(run(twin, obs, 120), wanted)
    with pytest.raises(simgym.UserError, match="other settings"):
        gym.make_vec(AGENTS, 3, **settings).set_state(state)


def test_a_batch_plays_the_scene_that_the_parallel_env_makes_of_a_seed():
    env, obs = parallel(seed=5, scenes="motorway", agents=4, render_mode="rgb_array")
    batch = gym.make_vec(AGENTS, 8, scenes="motorway", agents=4)
    for _ in range(2):
        seen, _ = batch.reset(seed=[9, 0, 0, 0, 5, 0, 0, 0])
        assert_same(take(seen, 6), obs["car_2"])
    assert (env.render() == 255).all(2).any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"obs": "camera"}, "no cameras"),
        ({"agents": 0}, "agents"),
        ({"num_envs": 2}, "num_envs"),
        ({"disturbances": {"jaywalker": 1}}, "one ego"),
        ({"env_id": "simgym/ArmPick-v0"}, "simgym/Drive-v0"),
    ],
)
def test_what_is_not_supported_is_refused(settings, message):
    with pytest.raises(simgym.UserError, match=message):
        simgym.make_parallel_env(**{"env_id": DRIVE} | settings)


def test_wrong_actions_are_refused():
    with pytest.raises(gym.error.ResetNeeded):
        simgym.make_parallel_env(DRIVE).step({})
    env, _ = parallel(scenes="multilane", agents=2)
    for second, message in [
        ({}, "car_1' has no action"),
        ({"car_1": (0, 0, 0)}, "2 numbers"),
        ({"car_1": (0, 0), "bus": (0, 0)}, "bus"),
    ]:
        with pytest.raises(simgym.UserError, match=message):
            env.step({"car_0": (0, 0)} | second)


@pytest.mark.slow
def test_ppo_trains_by_self_play_and_its_policy_drives_the_parallel_env(cli):
    small = ["env.scenes=multilane", "env.agents=4", "trainer.num_envs=8", "trainer.video=false"]
    small += ["trainer.max_steps=256", "trainer.eval_episodes=4"]
    assert cli("train", "drive-self-play", "--out", "run", *small)[0] == 0
    assert json.loads(Path("run/eval.json").read_text())["metrics"]["learners"] == 4
    policy = simgym.load_policy("run")
    env, obs = parallel(scenes="multilane", agents=2, **policy.env_kwargs)
    assert len(env.step({name: policy.act(obs[name]) for name in obs})[0]) == 2
