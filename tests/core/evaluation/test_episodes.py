import gymnasium as gym
import numpy as np

from simgym.evaluation import episodes
from simgym.evaluation.episodes import play_steps
from tests.toys import Reach


def test_the_steps_begin_at_the_reset_and_hold_only_each_envs_first_episode():
    env = Reach(3, length=30)
    actions = np.array([[1.0, 0.0], [0.0, 0.0], [1.0, 0.0]])  # the first and the last soon fall
    steps = []
    for step in play_steps(env, lambda obs: actions, seed=0, used=2):
        np.testing.assert_allclose(step.obs["privileged"], env.position, rtol=1e-6)
        steps.append(step)
    assert [step.number for step in steps] == list(range(31))
    assert sum(step.ended for step in steps).tolist() == [1, 1, 0]
    fall = next(step.number for step in steps if step.ended[0])
    assert 3 < fall < 11
    assert sum(step.playing for step in steps).tolist() == [fall, 30, 0]


def test_an_endless_episode_of_another_library_is_cut_off(monkeypatch):
    monkeypatch.setattr(episodes, "MAX_FOREIGN_STEPS", 5)
    *_, last = play_steps(gym.make_vec("Pendulum-v1", 1), lambda obs: np.zeros((1, 1), np.float32))
    assert (last.number, last.ended[0]) == (5, True)
