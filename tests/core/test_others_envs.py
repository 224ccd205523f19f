"""Other libraries' ways of stating success, a step's length, seeds and experts."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from simgym.adapters.making import make_envs
from simgym.datasets import collect
from simgym.utils.envs import control_dt


class Passing(gym.Env):
    """It is at its goal only in the second of its four steps."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))
    dt, control_hz = 0.01, 10

    def __init__(self, key="success"):
        self.key = key

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.np_random.uniform(-1, 1, 1).astype(np.float32), {}

    def step(self, action):
        self.steps += 1
        info = {self.key: float(self.steps == 2), "coverage": 0.5 - abs(self.steps - 2) / 10}
        return np.zeros(1, np.float32), info["coverage"] / 2, False, self.steps == 4, info

    def expert_action(self):
        return np.array([0.25], np.float32)


PASSING = f"{__name__}:Passing"


@pytest.mark.parametrize(("key", "rate"), [("success", 1), ("is_success", 0), ("other", None)])
def test_success_counts_at_any_step_and_is_success_at_the_last(cli, key, rate):
    assert cli("eval", "random", "--env", PASSING, f"env.key={key}", "--json", "out.json")[0] == 0
    result = json.loads(Path("out.json").read_text())
    assert result["success_rate"] == rate
    assert result["metrics"] == pytest.approx({"best_coverage": 0.5, "best_reward": 0.25})


def test_an_episode_does_not_inherit_the_last_ones_success():
    (env := make_envs(PASSING, 1, {})).reset(seed=0)
    infos = [env.step(np.zeros((1, 1), np.float32))[4] for _ in range(6)]
    assert [bool(infos[n]["is_success"][0]) for n in (0, 1, 3, 5)] == [False, True, True, False]


def test_a_stated_control_rate_wins_over_the_physics_step():
    assert control_dt(make_envs(PASSING, 1, {})) == 0.1


def test_a_noisy_collection_keeps_the_clean_action_as_the_label():
    frames = collect(PASSING, 1, "data", noise=0.3).load()
    assert frames.labels["action"].ravel().tolist() == [0.25] * 4
    assert len(np.unique(frames.action)) == 4
