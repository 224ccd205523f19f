import multiprocessing

import gymnasium as gym
import pytest

from simgym import UserError


def test_the_arm_shows_what_lerobot_reads():
    env = gym.make("simgym/LeRobot-v0", task="ArmPick", settings={"image_size": 32})
    obs, _ = env.reset(seed=0)
    assert obs in env.observation_space
    assert (set(obs), set(obs["pixels"])) == (
        {"pixels", "agent_pos", "instruction"},
        {"image", "wrist_image"},
    )
    # LeRobot reads it off the outermost env.
    assert env.task_description == env.env.instruction
    for _ in range(env._max_episode_steps):
        *_, terminated, _, info = env.step(env.env.expert_action())
        if terminated:
            break
    assert info["is_success"] is True


def test_a_new_instruction_is_shown_and_in_a_worker_refused(monkeypatch):
    settings = {"image_size": 8, "depth": True, "disturbances": {"instruction_switch": 1}}
    env = gym.make("simgym/LeRobot-v0", settings=settings)

    def prompts():
        obs, _ = env.reset(seed=2)
        assert obs in env.observation_space
        assert obs["depth"].shape == (64,)
        for _ in range(15):
            yield env.task_description
            env.step(env.env.expert_action())

    assert len(set(prompts())) == 2
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    with pytest.raises(UserError, match="use_async_envs=false"):
        list(prompts())
