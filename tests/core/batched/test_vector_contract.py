"""A batched task does as Gymnasium's `SyncVectorEnv` and SB3's `DummyVecEnv` do."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import simgym
from simgym.disturbances.choice import fitting
from tests.conftest import HUMANOID
from tests.helpers import assert_same

PICK, DRIVE = "simgym/ArmPick-v0", "simgym/Drive-v0"


@pytest.mark.parametrize("env_id", [HUMANOID, "simgym/ArmConveyor-v0", DRIVE])
def test_with_a_seed_an_env_each_episode_is_the_single_envs(env_id):
    names = fitting(gym.make_vec(env_id, 1).disturbance_suite.world)
    everything = {name: {"level": 0.3, "vary": True} for name in names}
    batch = gym.make_vec(env_id, 3, disturbances=everything)
    single = gym.make(env_id, disturbances=everything)
    seen, own = batch.reset(seed=[4, 5, 6])[0], single.reset(seed=5)[0]
    for _ in range(4):
        for part, values in own.items():
            np.testing.assert_allclose(seen[part][1], values, atol=1e-5)
        seen, own = (env.step(env.unwrapped.hold_action())[0] for env in (batch, single))
    with pytest.raises(simgym.UserError, match="each of the 3 envs, not 2"):
        batch.reset(seed=[0, 1])


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_new_episode_comes_with_its_own_instruction(mode):
    settings = {"obs": "state", "episode_seconds": 0.2}
    ours = gym.make_vec(PICK, 1, autoreset_mode=mode, **settings)
    theirs = gym.make_vec(PICK, 1, "sync", {"autoreset_mode": mode}, **settings)
    texts = set()
    for env in (ours, theirs):
        env.reset(seed=0)
    for _ in range(7):
        info, expected = (env.step(np.zeros((1, 5)))[4] for env in (ours, theirs))
        assert info["instruction"] == expected["instruction"]
        for key in ("_instruction", "_is_success", "_metrics", "_final_info"):
            assert info.get(key, False) == expected.get(key, False), key
        texts.add(info["instruction"][0])
    assert len(texts) > 2


def test_sb3_gets_the_info_of_each_reset():
    env = simgym.make_sb3_env(PICK, 2, obs="state", episode_seconds=0.1)
    env.seed(0)
    env.reset()
    first = [info["instruction"] for info in env.reset_infos]
    *_, infos = env.step(np.zeros((2, 5)))
    assert first == [info["instruction"] for info in infos] != list(env.batch.instruction)
    assert [info["instruction"] for info in env.reset_infos] == list(env.batch.instruction)


@pytest.mark.parametrize("env_id", [HUMANOID, PICK, DRIVE])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_as_the_env_does_and_apart_from_it(env_id, clone):
    late = {"action_delay": {"ms": 30}, "observation_delay": {"ms": 30}, "observation_noise": 0.1}
    env = gym.make(env_id, disturbances=late)
    assert clone(env).reset(seed=0)[0].keys() == env.reset(seed=0)[0].keys()
    action = np.full(env.action_space.shape, 0.2)
    env.step(action)
    twin = clone(env)
    assert_same([twin.step(action) for _ in "ab"], [env.step(action) for _ in "ab"])
    assert_same(twin.reset(), env.reset())


def test_a_live_episode_succeeds_under_either_kind_of_time_limit():
    single = gym.make(HUMANOID, live=True, max_episode_steps=2)
    batch = gym.make_vec(HUMANOID, 1, live=True, max_episode_steps=2)
    for env in (single, batch):
        env.reset(seed=0)
        *_, truncated, info = [env.step(np.zeros(env.action_space.shape)) for _ in "ab"][-1]
        assert truncated
        assert info["is_success"]


@pytest.mark.parametrize("env_id", [HUMANOID, PICK, DRIVE])
def test_infos_can_become_tensors(env_id):
    import torch
    from gymnasium.wrappers.vector import NumpyToTorch

    from simgym.adapters.numeric_info import NumericInfo

    inner = NumericInfo(gym.make_vec(env_id, 2))
    envs = NumpyToTorch(inner)
    envs.reset(seed=0)
    *_, info = envs.step(torch.zeros(envs.action_space.shape))
    assert info["is_success"].dtype == torch.bool
    assert list(inner.info["failure"]) == ["", ""]
