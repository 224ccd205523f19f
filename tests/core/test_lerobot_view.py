import gymnasium as gym


def test_the_arm_shows_what_lerobot_reads():
    env = gym.make("simgym/LeRobot-v0", task="ArmPick", settings={"image_size": 32}).unwrapped
    obs, _ = env.reset(seed=0)
    assert obs in env.observation_space
    assert (set(obs), set(obs["pixels"])) == (
        {"pixels", "agent_pos", "instruction"},
        {"image", "wrist_image"},
    )
    assert env.task_description == env.env.instruction
    for _ in range(env._max_episode_steps):
        *_, terminated, _, info = env.step(env.env.expert_action())
        if terminated:
            break
    assert info["is_success"] is True
