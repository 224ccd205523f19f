import gymnasium as gym
import numpy as np
import pytest

from tests.envs.driving import recordings
from tests.envs.driving.helpers import empty_road, finish, make


def test_a_wet_road_lengthens_braking():
    env = empty_road(disturbances={"wet_road": {"scale": 0.5}})
    grip, speed = empty_road().scenes.status["grip"][0] / 2, env.pose[0, 3]
    info = env.step(np.array([[-1.0, 0.0]]))[4]
    assert info["disturbances"]["wet_road"]["grip"][0] == grip
    assert speed - env.pose[0, 3] == pytest.approx(0.981 * grip)


def test_steering_bias_turns_a_car_that_is_steered_straight():
    env = empty_road(disturbances={"steering_bias": {"radians": 0.01}})
    _, _, heading, speed = env.pose[0]
    bias = env.step(np.zeros((1, 2)))[4]["disturbances"]["steering_bias"]["radians"][0]
    assert abs(bias) == 0.01
    assert env.pose[0, 2] - heading == pytest.approx(0.1 * speed * bias / 2.7, rel=1e-3)


def test_fog_takes_the_contrast_from_what_is_far():
    clear, foggy = (
        make("green_light", obs="camera", disturbances={"fog": level}) for level in (0, 1)
    )
    horizons = [env._observe()["image"][0, 14:20].astype(float) for env in (clear, foggy)]
    assert horizons[1].std((0, 1)).mean() < 0.3 * horizons[0].std((0, 1)).mean()
    assert foggy.describe()["critical_objects"]["weather_condition"] == "yes"


@pytest.mark.parametrize(
    ("name", "recorded"), [("cut_in", False), ("jaywalker", False), ("jaywalker", True)]
)
def test_a_newcomer_hits_a_blind_driver_and_not_the_expert(name, recorded):
    scenes = {"scenes": recordings.commonroad(), "ego": 1} if recorded else {"scenes": "multilane"}
    settings = {"count": 20, "vehicles": 0, "disturbances": {name: 0.5}, **scenes}
    info = finish(make(expert="blind", **settings))
    assert info["disturbances"][name]["happened"].all()
    assert (info["failure"] == "collision").mean() > 0.7
    assert finish(make(**settings))["is_success"].mean() >= 0.9


def test_the_leader_brakes_as_hard_as_asked():
    env, hardest = make("follow_pickup", 20, disturbances={"hard_brake": {"deceleration": 9}}), []
    info = finish(
        env, watch=lambda _: hardest.append(env.scenes.users["acceleration"][:, 1].copy())
    )
    happened = info["disturbances"]["hard_brake"]["happened"]
    assert happened.mean() > 0.8
    np.testing.assert_allclose(np.min(hardest, 0)[happened], -9)


@pytest.mark.parametrize("name", ["camera_shift", "lighting", "occlusion", "image_noise"])
def test_the_cameras_disturbances_reach_the_image(name):
    clean, disturbed = (
        make("door", obs="camera", disturbances={name: level}).reset(seed=0)[0] for level in (0, 1)
    )
    assert (clean["image"] != disturbed["image"]).mean() > 0.1
    np.testing.assert_array_equal(clean["ego"], disturbed["ego"])


def test_sightings_move_with_a_shifted_camera():
    """The car ahead is found again where the shifted image has the plain image's patch of it."""
    settings = {"scenes": "follow_pickup", "cameras": "front", "image_size": (192, 96)}
    found = []
    for shift in ({}, {"camera_shift": {"degrees": 8}}):
        env = gym.make("simgym/Drive-v0", disturbances=shift, **settings)
        image = env.reset(seed=2)[0]["image"].astype(float)
        column, row = (env.unwrapped.labels()["sightings"][0, :2] * (192, 96)).astype(int)
        found.append((column, row, image[row - 3 : row + 4, column - 3 : column + 4], image))
    (column, row, patch, _), (*moved, same, image) = found
    stale = image[row - 3 : row + 4, column - 3 : column + 4]
    assert np.hypot(*np.subtract(moved, (column, row))) > 10
    assert np.abs(same - patch).mean() < np.abs(stale - patch).mean() / 3
