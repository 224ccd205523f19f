import gymnasium as gym
import numpy as np

from simgym import load_policy
from tests.conftest import HUMANOID

FRAMES = list(range(1, 17))


def test_labels_under_jitter_move_the_robot_as_the_teacher_does_without_it():
    teacher, coach = load_policy("humanoid-teacher"), load_policy("humanoid-teacher")
    own = gym.make_vec(HUMANOID, 3, **teacher.env_kwargs)
    noisy = gym.make_vec(HUMANOID, 3, future_frames=FRAMES, disturbances={"reference_noise": 0.01})
    start = {"seed": 0, "options": {"clip": 0, "frame": 0}}
    obs, _ = own.reset(**start)
    noisy.reset(**start)
    for _ in range(20):
        action, label = teacher.act(obs), noisy.demonstrate(coach)
        assert np.abs(action - label).max() > 0.01
        obs = own.step(action)[0]
        noisy.step(label)
        free = np.abs(label) < 1
        np.testing.assert_allclose(noisy.physics.ctrl[free], own.physics.ctrl[free], atol=1e-3)


def test_the_label_is_the_reference_that_an_undisturbed_env_shows():
    link = {"reference_noise": 0.5, "reference_dropout": 1}
    envs = [gym.make_vec(HUMANOID, 8, future_frames=FRAMES, disturbances=d) for d in ({}, link)]
    for env in envs:
        env.reset(seed=0, options={"clip": 0, "frame": 290})
    for _ in range(3):
        clean, disturbed = (env.step(np.zeros((8, 29)))[0]["reference"] for env in envs)
        label = envs[1].labels()["reference"]
        assert list(label.shape[1:]) == envs[1].label_spec["reference"]["shape"]
        np.testing.assert_array_equal(label.reshape(8, -1), clean)
        assert not np.array_equal(disturbed, clean)
