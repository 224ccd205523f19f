import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from simgym import UserError, load_policy
from simgym.envs.humanoid.benchmarks.live import mean_velocity
from simgym.envs.humanoid.motions.steered import changing_velocities, steered_clips
from simgym.envs.humanoid.motions.strides import describe_gait
from simgym.envs.humanoid.onboard.body import Body
from simgym.envs.humanoid.onboard.gait import Gait
from simgym.envs.humanoid.onboard.stream import Stream
from simgym.envs.humanoid.sim.live import describe_body
from tests.conftest import HUMANOID

pytestmark = pytest.mark.slow


@pytest.fixture
def stream(robot):
    body = Body(describe_body(robot))
    return Stream(body, 16, Gait(describe_gait(robot), body.stance))


def play(stream, frames, each=lambda _: None):
    poses, states = [], []
    for frame in range(frames):
        each(frame)
        stream.advance()
        poses.append(stream.window()[1])
        states += [stream.state] * (states[-1:] != [stream.state])
    return np.array(poses), states


def test_the_gait_has_the_velocity_that_is_asked_for_and_plants_its_feet(robot):
    wanted = np.random.default_rng(0).uniform([-0.5, -0.3, -1], [1.2, 0.3, 1], (6, 3))
    for velocity, clip in zip(wanted, steered_clips(robot, wanted), strict=True):
        np.testing.assert_allclose(mean_velocity(clip.qpos[100:]), velocity, atol=0.03)
        heights, soles = robot.sole_heights(clip.qpos), robot.soles(clip.qpos).mean(2)
        assert np.abs(heights.min(1)).max() < 0.015
        sliding = 50 * np.linalg.norm(np.diff(soles[..., :2], axis=0), axis=2)
        assert sliding.min(1)[100:].mean() < 0.08


def test_changing_commands_give_a_smooth_reference_that_lapses_to_the_stance(stream):
    script = changing_velocities(stream.gait, 3, 8)
    poses, states = play(stream, 550, lambda n: n < 400 and stream.steer(*3 * script[n]))
    assert states == ["steering", "standing"]
    assert np.abs(np.diff(poses[:, 7:], 2, axis=0)).max() < 0.2
    np.testing.assert_allclose(poses[-1, 7:], stream.body.stance[7:], atol=1e-9)
    stream.steer(9, -9, 9)
    assert stream.command.tolist() == [1.2, -0.3, 1]


@pytest.mark.parametrize("is_live", [False, True])
def test_frames_go_before_a_velocity_which_returns_after_them(stream, walk, is_live):
    def each(frame):
        stream.steer(0.5, 0, 0.5)
        if is_live and 50 <= frame < 250:
            stream.push(walk.qpos[frame])
        if not is_live and frame == 50:
            stream.play(walk.qpos[:120])

    poses, states = play(stream, 400, each)
    wanted = ["steering", "starting", "following", "stopping", "steering"]
    assert [state for state in states if state != "standing"] == wanted
    assert np.abs(np.diff(poses, axis=0)).max() < 0.25


def test_an_env_is_steered_for_as_long_as_its_caller_likes():
    policy = load_policy("humanoid")
    env = gym.make(HUMANOID, command="velocity", **policy.env_kwargs)
    obs, poses = env.reset(seed=0)[0], []
    for _ in range(1100):
        env.unwrapped.set_command([0.6, 0, -0.5])
        obs, _, failed, over, info = env.step(policy.act(obs))
        assert (failed, over) == (False, False)
        poses.append(env.unwrapped.qpos.ravel().copy())
    assert info["stream"] == "steering"
    np.testing.assert_allclose(mean_velocity(np.array(poses[70:])), [0.6, 0, -0.5], atol=0.15)
    for bad in ([np.nan, 0, 0], 1, [1, 2], "fast", np.ones((2, 3))):
        with pytest.raises(UserError, match="three finite numbers"):
            env.unwrapped.set_command(bad)
    with pytest.raises(UserError, match="command='velocity'"):
        gym.make(HUMANOID).unwrapped.set_command([1, 0, 0])


def test_each_env_of_a_batch_has_its_own_command():
    env = gym.make_vec(HUMANOID, 2, command="velocity", start_noise=0)
    env.reset(seed=0)
    env.set_command([[0, 0, 0], [1, 0, 0]])
    states = env.step(env.hold_action())[4]["stream"]
    assert states.tolist() == ["standing", "steering"]


def test_velocities_are_scored_as_cases(cli, walk_bvh):
    asked = ["eval", "humanoid", "env.velocities=[[-9, 0, 0], [0, 0.3, 1]]", "--episodes", 2]
    assert "command=velocity" in cli(*asked)[1]
    assert cli(*asked, "env.command=velocity", "env.max_episode_steps=9", "--json", "a")[0] == 0
    cases = json.loads(Path("a").read_text())["cases"]
    assert [case["name"] for case in cases] == ["-0.5,0,0", "0,0.3,1"]
    briefly = ["env.command=velocity", "env.max_episode_steps=2", "--episodes", 1]
    assert "changing-20" in cli("eval", "humanoid", *briefly)[1]
    Path("a.bvh").write_text(walk_bvh)
    assert "no files" in cli(*asked, "env.command=velocity", "env.motions=a.bvh")[1]
