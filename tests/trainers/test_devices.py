"""The trainers of the arm and the car are watched in their own tests, as they learn."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from tests import trackers
from tests.toys import Reach


class Doubles(Reach):
    """It observes in float64, as Gymnasium's MuJoCo envs do."""

    def _build(self):
        parts, actions = super()._build()
        box = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
        return gym.spaces.Dict(dict.fromkeys(parts, box)), actions

    def _observe(self):
        return {name: part.astype(np.float64) for name, part in super()._observe().items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ["own.yaml", "trainer.name=ppo", "trainer.rollout_steps=8"],
        ["own.yaml", "trainer.name=chunked", "trainer.rollout_steps=8"],
        [
            "own.yaml",
            "trainer.name=sb3",
            "trainer.options={n_steps: 8, batch_size: 16}",
        ],
        ["humanoid", *trackers.TINY, "trainer.teacher=humanoid-teacher", "trainer.max_steps=96"],
    ],
    ids=["ppo", "chunked", "sb3", "router"],
)
def test_no_float64_reaches_the_device(cli, moved, arguments):
    trainer = "{num_envs: 4, max_steps: 64, eval_episodes: 1}"
    Path("own.yaml").write_text(f"env: {{id: '{__name__}:Doubles'}}\ntrainer: {trainer}")
    code, printed = cli("train", *arguments, "--out", "run")
    assert code == 0, printed
    assert moved & {torch.float32, torch.float64} == {torch.float32}
