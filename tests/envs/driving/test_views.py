from pathlib import Path

import numpy as np
import pytest

from simgym.envs.driving.model import kinds as k
from simgym.envs.driving.rendering.overhead import PLAN_COLOUR
from tests.envs.driving.helpers import DRIVE, empty_road, make, put


def shows(image, colour):
    red, green, blue = np.moveaxis(image.astype(int), -1, 0)
    return {
        k.RED: (red > 150) & (green < 0.45 * red) & (blue < 0.45 * red),
        k.YELLOW: (red > 150) & (green > 0.6 * red) & (blue < 0.45 * red),
        k.GREEN: (green > 150) & (red < 0.45 * green),
    }[colour]


@pytest.mark.parametrize(
    ("left", "columns"), [(12.0, (0, 96)), (0.0, (96, 192)), (-12.0, (192, 288))]
)
def test_the_cameras_are_side_by_side(left, columns):
    env = empty_road(obs="camera")
    before = env.cameras.look(0)
    put(env, k.PEDESTRIAN, 8.0, left)
    changed = np.flatnonzero((env.cameras.look(0) != before).any((0, 2)))
    bearing = np.arctan2(left, 8.0) - np.sign(left) * np.pi / 3
    assert changed.mean() == pytest.approx(
        np.mean(columns) - 48 * np.tan(bearing) * 3**0.5, abs=1.5
    )


@pytest.mark.parametrize(("action", "steps"), [("control", 5), ("trajectory", 1)])
def test_the_frame_below_is_half_a_second_old(action, steps):
    env = make("oncoming", 2, obs="camera", action=action)
    images = [env._observe()["image"]] + [
        env.step(env.expert_action())[0]["image"] for _ in range(12)
    ]
    for old, new in zip(images, images[steps:], strict=False):
        np.testing.assert_array_equal(new[:, 48:], old[:, :48])
    assert (images[0][:, 48:] != images[0][:, :48]).mean() > 0.01


@pytest.mark.slow
@pytest.mark.parametrize("colour", [k.RED, k.YELLOW, k.GREEN])
def test_a_light_is_readable_from_where_one_must_brake_in_any_weather(colour):
    env = make("emergency", 30, obs="camera", expert="blind")
    env.scenes.status["users"], env.scenes.colours[:] = 1, k.DARK
    for _ in range(20):
        env.step(env.expert_action())
    for row in range(30):
        dark = shows(env.cameras.look(row), colour)
        env.scenes.colours[row, 0] = colour
        assert (shows(env.cameras.look(row), colour) & ~dark).sum() >= 2


def test_night_is_dark_and_rain_is_grey():
    day, night, rain = (
        make(scene, obs="camera")._observe()["image"][0, :8].reshape(-1, 3).astype(float)
        for scene in ("green_light", "night_left_turn", "rainy_stop_left")
    )
    assert np.median(night) < 30 < 100 < np.median(rain)
    assert np.median(np.ptp(rain, axis=1)) < 20 < 60 < np.median(np.ptp(day, axis=1))


@pytest.mark.parametrize("obs", ["camera", "state"])
def test_a_frame_shows_the_cameras_and_the_plan_in_both_views(obs):
    env, seen = make("door", obs=obs), make("door", obs="camera")._observe()["image"][0, :48]
    frame = env.draw(0, (864, 480))
    np.testing.assert_array_equal(frame[:144:3, ::3], seen)
    plan = (frame[144:] == PLAN_COLOUR).all(-1)
    assert plan[:, :397].any()
    assert plan[:, 397:604].any()
    assert env.draw(0, (2, 2)).shape == (2, 2, 3)


@pytest.mark.slow
def test_play_writes_a_video(cli):
    small = ["env.scenes=green_light", "env.action=trajectory", "env.render_size=[96,54]"]
    assert cli("play", "expert", "--env", DRIVE, *small)[0] == 0
    assert Path("play.mp4").stat().st_size > 5000
