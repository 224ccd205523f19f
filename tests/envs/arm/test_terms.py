import gymnasium as gym
import numpy as np
import pytest

import simgym
from simgym.adapters.making import evaluation_settings
from simgym.envs.arm.model.objects import BIN_NAMES
from simgym.envs.arm.rendering import picture
from tests.envs.arm.helpers import (
    CONVEYOR,
    PICK,
    SORT,
    drop,
    every_task,
    finish,
    follow,
    make,
    posed,
    until_lifted,
)
from tests.helpers import assert_same

SHAPES = {
    "tool_pos": (3,),
    "tool_yaw": (),
    "object_pos": (6, 3),
    "object_present": (6,),
    "object_goal": (6,),
    "bin_pos": (3, 3),
    "held": (),
    "target": (),
    "progress": (),
}


def height(env):
    return env.tool_pos[:, 2]


def everything(env):
    return np.hstack([getattr(env, name).reshape(env.num_envs, -1) for name in SHAPES])


def holding(env):
    return env.held >= 0


TERMS = {
    "rewards": {"height": {"func": height, "weight": -2}},
    "observations": {"everything": everything},
    "terminations": {"holding": holding},
}


def assert_state_is_mujocos(env):
    for row, items in enumerate(env.objects):
        _, data = posed(env, row)
        tool, count = data.site("tool"), len(items)
        np.testing.assert_allclose(env.tool_pos[row], tool.xpos, atol=1e-7)
        yaw = np.arctan2(tool.xmat[0], -tool.xmat[3])
        assert env.tool_yaw[row] == pytest.approx(yaw)
        centres = [data.body(f"object_{slot}").xpos for slot in range(count)]
        np.testing.assert_allclose(env.object_pos[row, :count], centres)
        assert not env.object_pos[row, count:].any()
        assert env.object_present[row].tolist() == [slot < count for slot in range(6)]
        bins = [data.body(f"{name}_bin").xpos for name in BIN_NAMES]
        np.testing.assert_allclose(env.bin_pos[row], bins)


@every_task
@pytest.mark.parametrize("disturbances", [{}, {"distractors": 1, "joint_offset": 0.1}])
def test_the_state_is_mujocos_after_a_reset_and_after_a_step(task, disturbances):
    env = make(task, 2, disturbances=disturbances)
    assert {name: getattr(env, name).shape[1:] for name in SHAPES} == SHAPES
    for seed in (1, 2):
        assert_state_is_mujocos(env)
        follow(env, 3)
        assert_state_is_mujocos(env)
        env.reset(seed=seed)


def test_the_state_follows_an_object_into_its_bin():
    env = make(count=1)
    env.reset(seed=0, options={"instruction": f"put the {env.objects[0][1]} in the brown bin"})
    assert env.object_goal.tolist() == [[-1, 2, -1, -1, -1, -1]]
    first = env.target, env.held, env.progress
    until_lifted(env)
    assert (env.target[0], env.held[0]) == (1, 1)
    assert 0.4 < env.progress[0] < 0.8
    finish(env)
    assert (env.target[0], env.held[0], env.progress[0]) == (-1, -1, 1)
    assert np.abs(env.object_pos[0, 1] - env.bin_pos[0, 2]).max() < 0.075
    assert (first[0][0], first[1][0]) == (1, -1)
    assert 0 < first[2][0] < 0.25


def test_an_object_that_is_taken_away_is_absent_and_keeps_its_goal():
    env = make(count=1, disturbances={"object_removed": 1})
    slot = env.target[0]
    while env.object_present[0, slot]:
        follow(env, 1)
    assert not env.object_pos[0, slot].any()
    assert env.object_goal[0, slot] >= 0
    assert env.target[0] == -1


def test_built_in_rewards_are_reweighted_and_removed():
    def terms(**rewards):
        steps = follow(make(count=1, rewards=rewards), 30)
        shown = [
            {k: v for k, v in step[4]["reward_terms"].items() if k[0] != "_"} for step in steps
        ]
        assert_same([step[1] for step in steps], [sum(t.values(), np.zeros(1)) for t in shown])
        return {name: sum(one[name][0] for one in shown) for name in shown[0]}

    usual = terms()
    assert usual == pytest.approx({"progress": 0.95, "outcome": 1}, abs=0.06)
    assert terms(progress=2, outcome=None) == {"progress": 2 * usual["progress"]}
    assert terms(progress=None, outcome={"weight": 2, "success": 3}) == {"outcome": 6}
    assert terms(progress=None, outcome=None) == {}


@pytest.mark.parametrize(
    ("rule", "change"),
    [("wrong_bin", None), ("wrong_object", None), ("lost", None), ("lost", {"margin": 0.2})],
)
def test_an_episode_that_breaks_a_removed_rule_goes_on_but_cannot_succeed(rule, change):
    env, twin = (make(count=1, terminations={rule: change}, episode_seconds=1) for _ in range(2))
    slot = env.target[0]
    own, other = env.bin_pos[0, env.object_goal[0, slot] - np.arange(2), :2]
    moved = (slot + 1) % 3 if rule == "wrong_object" else slot
    drop(env, moved, *(0.9, 0) if rule == "lost" else other)
    _, _, terminated, _, info = env.step(env.hold_action())
    assert (terminated[0], info["failure"][0]) == (False, "")

    drop(env, moved, 0.6, 0.3)
    drop(env, slot, *own)
    twin.set_state(env.get_state())
    info = finish(twin, twin.hold_action)
    assert info["metrics"]["placed"][0] == 1
    assert (info["is_success"][0], info["failure"][0]) == (False, "timeout")

    env.reset(seed=0)
    drop(env, slot, *own)
    assert finish(env, env.hold_action)["is_success"][0]


def test_the_conveyors_rules_are_removed_and_changed():
    env = make(CONVEYOR, 1, terminations={"collision": None, "missed": {"margin": -0.2}})
    state = env.get_state()
    assert finish(env, env.hold_action)["failure"][0] == "missed"
    assert 0.13 < env.object_pos[0, env.target[0], 1] < 0.145

    ends = []
    for one in (make(CONVEYOR, 1), env):
        one.set_state(state)
        until_lifted(one)
        steps = [
            one.step([[-0.5, -np.sign(one.tool_pos[0, 1]) / 2, -0.1, 0, 1]]) for _ in range(12)
        ]
        ends.append(steps[-1][4]["failure"][0])
    assert ends == ["collision", ""]


def test_scoring_has_the_default_rules():
    trained = {"obs": "state", "terminations": {"lost": None, "holding": f"{__name__}:holding"}}
    env = make(count=1, **evaluation_settings(PICK, trained))
    assert env.settings.terminations == make(count=1).settings.terminations


def test_a_time_out_is_no_term():
    with pytest.raises(simgym.UserError, match="Valid: collision, lost, missed, wrong_bin"):
        make(terminations={"timeout": None})


def test_a_users_termination_is_a_failure_in_the_reward_and_in_the_video(monkeypatch):
    env = make(count=1, terminations={"holding": holding})
    info = finish(env)
    assert (info["failure"][0], info["is_success"][0]) == ("holding", False)
    assert info["reward_terms"]["outcome"][0] == -0.5
    statuses = []
    monkeypatch.setattr(picture, "annotate", lambda *given: statuses.append(given[2][0]))
    env.draw_step(0, (32, 18), 2)
    assert statuses[0].endswith(" s")
    assert statuses[1] == "failed: holding"


def test_a_users_termination_overrules_a_success():
    env = make(count=1, terminations={"placed": lambda env: env.progress == 1})
    drop(env, env.target[0], *env.bin_pos[0, env.object_goal[0].max(), :2])
    info = finish(env, env.hold_action)
    assert (info["is_success"][0], info["reward_terms"]["outcome"][0]) == (False, -0.5)


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        (PICK, {"obs": "state", "disturbances": {"observation_delay": {"ms": 130}}}),
        (SORT, {"obs": "pixels", "image_size": 8}),
        (CONVEYOR, {"obs": "pixels", "image_size": 8, "disturbances": "realistic"}),
    ],
)
def test_users_terms_leave_the_episode_as_it_was_and_replay_from_a_snapshot(task, settings):
    env, twin = (make(task, 2, seed, mode="NextStep", **settings, **TERMS) for seed in (0, 1))
    plain = make(task, 2, mode="NextStep", **settings)
    for _ in range(4):
        (obs, reward, *_), (usual, usual_reward, *_) = follow(env, 1) + follow(plain, 1)
        assert obs in env.observation_space
        assert_same({name: obs[name] for name in usual}, usual)
        np.testing.assert_allclose(reward, usual_reward - 2 * height(plain))
        # The new part is as late as the task's own, up to interpolation and noise.
        np.testing.assert_allclose(obs["everything"][:, :3], obs["proprio"][:, :3], atol=4e-3)
    twin.set_state(env.get_state())
    steps = follow(env, 20)
    assert_same(follow(twin, 20), steps)
    assert "holding" in np.concatenate([step[4]["failure"] for step in steps])


def test_the_single_env_has_the_terms_and_shows_its_own_state():
    env = gym.make(PICK, obs="state", **TERMS)
    obs, _ = env.reset(seed=0)
    task, terminated = env.unwrapped, False
    assert {name: np.shape(getattr(task, name)) for name in SHAPES} == SHAPES
    np.testing.assert_allclose(obs["everything"][:3], task.tool_pos, atol=1e-6)
    while not terminated:
        _, _, terminated, _, info = env.step(task.expert_action())
    assert info["failure"] == "holding"
    assert info["reward_terms"]["height"] == -2 * task.tool_pos[2]
