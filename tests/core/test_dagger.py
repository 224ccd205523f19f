import gymnasium as gym
import numpy as np
import pytest
import torch

from simgym.dagger import Dataset, collect
from simgym.envloop import EnvLoop
from tests.toys import REACH


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_loop_says_which_observations_begin_an_episode(mode):
    env = gym.make_vec(REACH, 3, max_episode_steps=3, autoreset_mode=mode)
    loop, firsts = EnvLoop(env, 0), 0
    for _ in range(10):
        np.testing.assert_array_equal(loop.first, env.episode_steps == 0)
        firsts += loop.first.sum()
        loop.step(np.zeros(env.action_space.shape))
    assert firsts >= 9


@pytest.mark.parametrize(("share", "guided"), [(0, (0, 0)), (0.5, (20, 44)), (1, (64, 64))])
def test_the_expert_labels_every_step_and_drives_its_share(share, guided):
    torch.manual_seed(0)
    env = gym.make_vec(REACH, 64)
    shape = env.action_space.shape

    def learner(loop):
        return np.full(shape, -0.25), {"clock": env.episode_steps.copy()}

    segments = collect(
        EnvLoop(env, 0), learner, lambda _: {"action": np.full(shape, 0.25)}, 2, share
    )
    assert (segments["action"] == 0.25).all()
    assert segments["clock"].tolist() == [[0, 1]] * 64
    assert guided[0] <= (env.last_action[:, 0] > 0).sum() <= guided[1]


def test_the_dataset_keeps_the_latest_rows_and_deals_each_before_repeating():
    dataset = Dataset(6)
    for start in (0, 4):
        dataset.add({"row": np.arange(start, start + 4), "twice": 2 * np.arange(start, start + 4)})
    batches = list(dataset.batches(4, 3, torch.device("cpu")))
    assert all(torch.equal(batch["twice"], 2 * batch["row"]) for batch in batches)
    for first, second in (batches[:2], batches[2:]):
        assert sorted([*first["row"].tolist(), *second["row"].tolist()]) == list(range(2, 8))
