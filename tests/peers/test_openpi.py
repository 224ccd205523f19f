"""`simgym serve`, asked by openpi's own client."""

import os
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from simgym import load_policy
from simgym.remote.wire import usual_key
from simgym.serving.server import PolicyServer

PYTHON = os.environ.get("SIMGYM_OPENPI_PYTHON", "")
pytestmark = pytest.mark.skipif(
    not PYTHON, reason="SIMGYM_OPENPI_PYTHON must name a Python that has openpi-client"
)


def record(name, steps, **overrides):
    """Write what the policy sees in an episode, and return what it does."""
    policy, seen, actions = load_policy(name, **overrides), [], []
    env = gym.make(policy.env_id, **policy.env_kwargs)
    obs, _ = env.reset(seed=0)
    for _ in range(steps):
        seen.append(obs)
        actions.append(policy.act(obs))
        obs, *_ = env.step(actions[-1])
    np.savez("observations.npz", **{usual_key(k): [one[k] for one in seen] for k in obs})
    return np.array(actions)


def ask(name, horizon, resets="resets", **options):
    with closing(PolicyServer.of(name, port=0, **options)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        script = Path(__file__).with_name("openpi_side.py")
        subprocess.run([PYTHON, "-I", script, server.address, str(horizon), resets], check=True)
    return np.load("answers.npz")


def test_a_client_that_resets_repeats_an_episode_and_one_that_does_not_is_warned():
    own = record("humanoid", 10)
    careful = ask("humanoid", 1)
    np.testing.assert_allclose(careful["actions"], [own, own], atol=1e-5)
    assert not careful["warned"]
    careless = ask("humanoid", 1, "never")
    assert careless["warned"]
    assert np.abs(careless["actions"][1] - own).max() > 0.01


@pytest.mark.parametrize(("horizon", "actions"), [(4, None), (5, 5), (16, "all")])
def test_a_broker_gets_the_actions_that_it_takes(horizon, actions):
    own = record("arm", 16, execute=horizon)
    np.testing.assert_allclose(ask("arm", horizon, actions=actions)["actions"][0], own, atol=0.15)


def test_padded_images_give_the_same_plans():
    own = record("drive", 6)
    np.testing.assert_allclose(ask("drive", 1)["actions"][0], own, atol=0.02)
