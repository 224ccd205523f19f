import gymnasium as gym
import numpy as np
import pytest

import simgym
from simgym import registry


class Grey(gym.Env):
    """Anyone's env with a camera."""

    observation_space = gym.spaces.Box(0, 255, (60, 80, 3), np.uint8)
    action_space = gym.spaces.Discrete(2)
    picture = np.full((60, 80, 3), 100, np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.picture, {}

    def step(self, action):
        return self.picture, 0.0, False, False, {}


def first_images(disturbances):
    env = simgym.Disturb(Grey(), disturbances)
    images = np.array([env.reset(seed=seed)[0] for seed in range(20)])
    assert (Grey.picture == 100).all()
    return images.astype(float)


@pytest.mark.parametrize("level", [0.5, 1])
def test_occlusion_covers_its_share(level):
    covered = (first_images({"occlusion": level}) != 100).any(-1)
    np.testing.assert_allclose(covered.mean((1, 2)), 0.3 * level, atol=0.01)
    assert len({mask.tobytes() for mask in covered}) == 20


def test_an_occlusion_moves_at_its_interval():
    env = simgym.Disturb(Grey(), {"occlusion": {"share": 0.2, "interval": 0.3}}, dt=0.1)
    images = [env.reset(seed=0)[0], *(env.step(0)[0] for _ in range(6))]
    assert np.diff(images, axis=0).any((1, 2, 3)).tolist() == [False, False, True] * 2


def test_lighting_is_dimmer_or_brighter():
    assert set(first_images({"lighting": {"brightness": 0.5}}).ravel()) == {50, 150}


def test_image_noise_has_its_deviation():
    noise = first_images({"image_noise": 0.5}) - 100
    assert (noise.mean(), noise.std()) == pytest.approx((0, 25.5), abs=0.7)


def test_they_need_images_and_camera_shift_a_camera():
    with pytest.raises(simgym.UserError, match="holds images"):
        simgym.Disturb(gym.make("Pendulum-v1"), {"occlusion": 1})
    with pytest.raises(simgym.UserError, match="needs the cameras of `AddCameras`"):
        simgym.Disturb(Grey(), {"camera_shift": 1})


def test_a_users_own_disturbance_may_have_one_of_their_names(monkeypatch):
    monkeypatch.setitem(registry.DISTURBANCES, "lighting", None)
    simgym.register_disturbance("lighting", "simgym.disturbances.vision:ImageNoise")
    assert first_images({"lighting": 1})[0].std() > 30
