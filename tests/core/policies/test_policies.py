import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from simgym import NonFiniteError, UserError, load_policy
from simgym.policies.layers import Normaliser
from simgym.policies.mlp import MlpPolicy, MlpSettings
from simgym.utils.arrays import take
from tests.toys import REACH


@pytest.fixture
def obs():
    return gym.make_vec(REACH, 3).reset(seed=0)[0]


def counter(**overrides):
    return load_policy("tests.toys:Counter", env=REACH, **overrides)


def test_a_chunk_is_played_in_order_with_simulated_time(obs):
    runner = counter(horizon=4)
    actions = np.array([runner.act(obs) for _ in range(6)])
    assert actions.shape == (6, 3, 2)
    np.testing.assert_allclose(actions[:, 1].T, [[0, 0, 0, 0, 0.4, 0.4], [0, 1, 2, 3, 0, 1]])
    assert runner.decisions == 2


def test_queued_actions_do_not_leak_into_the_next_episode(obs):
    runner, fresh, undisturbed = counter(), counter(), counter()
    for _ in range(6):
        runner.act(obs)
        undisturbed.act(obs)
    runner.reset([False, True, False])
    for _ in range(9):
        actions = runner.act(obs)
        np.testing.assert_array_equal(actions[1], fresh.act(take(obs, 1)))
        np.testing.assert_array_equal(actions[[0, 2]], undisturbed.act(obs)[[0, 2]])
    assert runner.policy.resets == [[True] * 3, [False, True, False]]
    runner.reset()
    np.testing.assert_array_equal(runner.act(obs), counter().act(obs))


def test_a_wrong_answer_or_observation_is_named(obs):
    runner = counter()
    with pytest.raises(UserError, match=r"'offset' has shape \(3, 5\).*\(2,\)"):
        runner.act(obs | {"offset": np.zeros((3, 5))})
    runner.policy.decide = lambda obs, time: np.zeros((3, 2))
    with pytest.raises(UserError, match=r"shape \[3, 2\].*horizon"):
        runner.act(obs)
    runner.policy.decide = lambda obs, time: np.full((3, 1, 2), np.nan)
    with pytest.raises(NonFiniteError, match="policy's action"):
        runner.act(obs)


def test_the_mlp_reads_no_privileged_part_and_treats_rows_alike(obs):
    actions = gym.spaces.Box(np.float32([0, -5, 1, 1]), np.float32([2, 5, 3, 9]))
    torch.manual_seed(0)
    policy = MlpPolicy(gym.make(REACH).observation_space, actions, {}, MlpSettings())
    batch = policy.decide(obs, np.zeros(3))
    del obs["privileged"]
    rows = [policy.decide(take(obs, [row]), np.zeros(1))[0] for row in range(3)]
    np.testing.assert_allclose(batch, rows, atol=1e-6)
    np.testing.assert_allclose(batch[:, 0], [[1, 0, 2, 5]] * 3, atol=0.5)
    np.testing.assert_array_equal(
        policy.action_range(torch.tensor([[-9.0, 1, 0, 9]])), [[0, 5, 2, 9]]
    )


@given(st.lists(st.integers(1, 20), min_size=1, max_size=5))
def test_the_normaliser_matches_the_statistics_of_all_its_batches(sizes):
    data = np.random.default_rng(0).normal([5, -300], [2, 40], (sum(sizes), 2)).astype(np.float32)
    normaliser = Normaliser(2)
    for part in torch.from_numpy(data).split(sizes):
        normaliser.update(part)
    np.testing.assert_allclose(normaliser.mean, data.mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(normaliser.variance, data.var(axis=0), rtol=1e-3, atol=1e-6)
