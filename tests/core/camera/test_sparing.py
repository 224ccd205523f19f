"""Scoring leaves out steps and images, and must give the score that it would with them."""

from contextlib import closing

import numpy as np
import pytest

from simgym.adapters.cameras import Eyes
from simgym.evaluation import episodes
from simgym.evaluation.evaluator import Evaluator
from simgym.latency.delays import Latency
from simgym.policies.base import ChunkedPolicy
from simgym.policies.runner import Runner

pytestmark = pytest.mark.slow


class ByItsPixels(ChunkedPolicy):
    execute = 3

    def decide_for(self, asking, obs, time):
        turns = obs["image"].sum((1, 2, 3))[:, None, None] + np.arange(6)[:, None] + np.arange(3)
        return np.sin(turns, dtype=np.float32)


def runner_for(env):
    return Runner(ByItsPixels(), env.single_observation_space, env.single_action_space, 0.008)


@pytest.mark.parametrize(
    ("disturbances", "latency", "most_drawn"),
    [
        (None, 0, 0.3),
        ({"image_noise": 0.5, "occlusion": 0.5, "lighting": 1, "push": 0.5}, 16, 0.4),
        ({"observation_delay": {"ms": 16}}, 0, 0.9),
        ({"observation_dropout": 1}, 0, 0.9),
    ],
)
def test_a_spared_score_is_the_whole_one(disturbances, latency, most_drawn, monkeypatch):
    settings = {"add_cameras": {"image": "track", "size": 12}, "disturbances": disturbances}
    drawn, see = [], Eyes.see
    monkeypatch.setattr(Eyes, "see", lambda eyes: drawn.append(1) or see(eyes))
    with closing(Evaluator("Hopper-v5", settings, 5, Latency(ms=latency))) as evaluator:
        spared = [evaluator.score(runner_for, 0) for _ in range(2)]
        count = len(drawn) / 2
        drawn.clear()
        monkeypatch.setattr(episodes, "spare", lambda *_: None)
        assert spared == [evaluator.score(runner_for, 0)] * 2
    assert count < most_drawn * len(drawn)
