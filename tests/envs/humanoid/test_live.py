import gymnasium as gym
import numpy as np
import pytest

from simgym import UserError, load_policy
from simgym.envs.humanoid.env import HumanoidTrack
from simgym.envs.humanoid.motions.synthetic import synthetic_amass
from tests.conftest import HUMANOID


@pytest.mark.slow
def test_a_streamed_clip_is_the_clip(walk):
    policy = load_policy("humanoid")
    filed, live = (
        gym.make(HUMANOID, start_noise=0, live=live, **policy.env_kwargs) for live in (False, True)
    )
    obs, _ = filed.reset(seed=0, options={"clip": 0, "frame": 0})
    streamed, _ = live.reset(seed=0, options={"frames": walk.qpos[:18]})
    for frame in walk.qpos[18:]:
        for part in obs:
            np.testing.assert_allclose(streamed[part], obs[part], atol=1e-4)
        assert live.unwrapped.push_reference(frame)
        action = policy.act(obs)
        (obs, *_, info), (streamed, *_, same) = filed.step(action), live.step(action)
    assert same["metrics"] == pytest.approx(info["metrics"], rel=1e-4)
    assert live.unwrapped.draw(0, (64, 36)).std() > 5


@pytest.mark.slow
def test_it_steps_off_follows_and_stops_whatever_becomes_of_the_stream(robot, walk):
    policy, amass = load_policy("humanoid"), synthetic_amass(walk, robot, 50)
    env = HumanoidTrack(4, live=True, max_episode_steps=290, **policy.env_kwargs)
    random, states = np.random.default_rng(0), []
    obs, _ = env.reset(seed=0)
    for step in range(290):
        if step < 140:
            for row in range(3):
                env.push_reference(walk.qpos[step], env=row)
            env.push_reference({key: amass[key][step] for key in ("trans", "poses")}, env=3)
        else:
            assert not env.push_reference(random.normal(size=36), env=1)
            assert not env.push_reference(walk.qpos[139], env=2)
        obs, _, failed, _, info = env.step(policy.act(obs))
        assert not failed.any()
        states.append(info["stream"][0])
    assert list(dict.fromkeys(states)) == ["standing", "starting", "following", "stopping"]
    assert info["is_success"].all()
    assert (info["stream"] == "standing").all()
    assert (env.qpos[:, 0] > 1).all()
    assert (env.qpos[:, 2] > 0.74).all()
    assert np.abs(env.qvel[:, :3]).max() < 0.1


def test_mistakes_are_named(cli, walk):
    with pytest.raises(UserError, match="live=True"):
        HumanoidTrack().push_reference(walk.qpos[0])
    with pytest.raises(UserError, match="36 numbers"):
        HumanoidTrack(live=True).push_reference(walk.qpos[0, 7:])
    assert "live=False" in cli("eval", "humanoid", "env.live=true")[1]
