import gymnasium as gym
import numpy as np

from tests.conftest import HUMANOID

FRAMES = list(range(1, 17))


class Watcher:
    """A teacher whose actions are too small to be clipped."""

    def __init__(self):
        self.env_kwargs, self.random = {"future_frames": [2, 30]}, np.random.default_rng(0)

    def act(self, obs):
        self.seen, self.action = obs, self.random.uniform(-0.2, 0.2, (3, 29))
        return self.action


def test_under_jitter_the_teacher_sees_and_moves_the_robot_as_it_would_without():
    teacher = Watcher()
    own = gym.make_vec(HUMANOID, 3, **teacher.env_kwargs)
    noisy = gym.make_vec(HUMANOID, 3, future_frames=FRAMES, disturbances={"reference_noise": 0.1})
    start = {"seed": 0, "options": {"clip": 0, "frame": 0}}
    obs, _ = own.reset(**start)
    noisy.reset(**start)
    for _ in range(8):
        label = noisy.demonstrate(teacher)
        for part, values in obs.items():
            np.testing.assert_allclose(teacher.seen[part], values, atol=1e-4)
        assert np.abs(teacher.action - label).max() > 0.1
        obs = own.step(teacher.action)[0]
        noisy.step(label)
        np.testing.assert_allclose(noisy.physics.ctrl, own.physics.ctrl, atol=1e-6)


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


def test_the_teacher_sees_a_users_part_undisturbed_and_the_parts_that_the_student_lacks():
    teacher, parts = Watcher(), {"height": lambda env: env.qpos[:, 2:3], "privileged": None}
    env = gym.make_vec(HUMANOID, 3, observations=parts, disturbances={"observation_noise": 1})
    obs, _ = env.reset(seed=0)
    env.demonstrate(teacher)
    np.testing.assert_allclose(teacher.seen["height"], env.qpos[:, 2:3], rtol=1e-6)
    assert np.abs(obs["height"] - teacher.seen["height"]).max() > 0.01
    assert teacher.seen.keys() - obs.keys() == {"privileged"}
