import gymnasium as gym
import numpy as np
import pytest
import torch

from simgym.errors import UserError
from simgym.policies.actor import Actor
from simgym.policies.history import HistoryPolicy, HistorySettings

SPACE = gym.spaces.Dict(a=gym.spaces.Box(-9, 9, (2,)), b=gym.spaces.Box(-9, 9, (4,)))
GYRO = {"gyro": {"part": "b", "column": 1, "seconds": 0.01}}


def make(label_spec=GYRO, **settings):
    torch.manual_seed(0)
    settings = HistorySettings(hidden=(8,), **settings)
    return HistoryPolicy(SPACE, gym.spaces.Box(-1, 1, (2,)), label_spec, settings)


@pytest.mark.parametrize("odometry", [None, 1.0])
def test_segments_have_the_means_of_single_steps(odometry):
    policy = make(averaged="b", odometry_seconds=odometry)
    obs, first = {"a": torch.randn(3, 5, 2), "b": torch.randn(3, 5, 4)}, torch.rand(3, 5) < 0.3
    state = {name: torch.randn_like(part) for name, part in policy.empty_state(3).items()}
    found = policy.unroll(obs, state, first)
    torch.testing.assert_close(
        found[0] if odometry else found, Actor.unroll(policy, obs, state, first)[0]
    )

    states, means = [], []
    for time in range(5):
        states.append(state)
        mean, state = policy.action_mean({k: part[:, time] for k, part in obs.items()}, state)
        means.append(mean)
    recorded = {name: torch.stack([one[name] for one in states], 1) for name in state}
    repeated, losses = policy.repeat(obs, recorded, {"velocity_error": torch.ones(3, 5, 3)})
    torch.testing.assert_close(repeated, torch.stack(means, 1))
    assert list(losses) == ["odometry"] * bool(odometry)


@torch.no_grad()
def test_a_drift_fades_and_stays_put_in_the_world_while_the_body_turns():
    policy = make(odometry_seconds=2)
    policy.network[-1].weight.zero_()
    state = policy.empty_state(1) | {"drift": torch.tensor([[1.0, 0, 0]])}
    for _ in range(100):  # a quarter turn to the left, in a second
        obs = {"a": torch.zeros(1, 2), "b": torch.tensor([[0, 0, 0, np.pi / 2]])}
        state = policy.action_mean(obs, state)[1]
    np.testing.assert_allclose(state["drift"][0], [0, -np.exp(-0.5), 0], atol=0.02)


def test_missing_parts_are_named():
    with pytest.raises(UserError, match="needs a gyro"):
        make({}, odometry_seconds=1)
    with pytest.raises(UserError, match=r"policy\.averaged part 'c'"):
        make(averaged="c")
