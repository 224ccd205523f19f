import gymnasium as gym
import numpy as np
import pytest

from simgym import UserError
from simgym.adapters.making import evaluation_settings
from simgym.envs.humanoid.motions.clip import FPS, MIN_FRAMES, Clip
from simgym.envs.humanoid.motions.generated import generate
from simgym.envs.humanoid.motions.varying import variations
from simgym.envs.humanoid.motions.varying.variations import MAX_FRAMES, vary_clips
from tests.conftest import HUMANOID


def test_they_follow_the_originals_and_are_not_scored():
    settings = {"motions": ["stand", "walk"], "variations": 4}
    names = [clip.name for clip in gym.make_vec(HUMANOID, 1, **settings).clips]
    assert names[:2] == ["stand", "walk"]
    assert set(names[2:]) == {f"{name}-varied-{n}" for name in names[:2] for n in (1, 2)}
    assert len(gym.make_vec(HUMANOID, 1, **evaluation_settings(HUMANOID, settings)).clips) == 2


def test_they_differ_from_each_other_and_repeat_at_every_call(robot, walk):
    before = walk.qpos.copy()
    first, again = (vary_clips([walk], robot, 3) for _ in range(2))
    for one, same in zip(first, again, strict=True):
        np.testing.assert_array_equal(one.qpos, same.qpos)
    assert np.abs(first[0].qpos[:200, 7:] - first[1].qpos[:200, 7:]).mean() > 0.05
    np.testing.assert_array_equal(walk.qpos, before)


@pytest.mark.slow
def test_they_keep_to_the_robots_limits_and_planted_feet_stay_planted(robot):
    for clip in vary_clips([generate(name, robot) for name in ("squat", "wave")], robot, 12):
        joints, soles = clip.qpos[:, 7:], robot.soles(clip.qpos).mean(axis=2)
        assert (joints >= robot.lower - 1e-9).all()
        assert (joints <= robot.upper + 1e-9).all()
        assert (np.abs(np.diff(joints, axis=0)) * FPS <= robot.max_speed).all()
        assert np.abs(robot.sole_heights(clip.qpos)).max() < 0.005
        assert np.ptp(soles, axis=0).max() < 0.02


def test_with_no_change_a_variation_is_its_clip(robot, walk, monkeypatch):
    for name, value in vars(variations).copy().items():
        if name.endswith(("SHARE", "ANGLE", "SHIFT")) or name in ("SPEED", "STRIDE"):
            monkeypatch.setattr(variations, name, np.zeros_like(value))
    clip = Clip("short", walk.qpos[:200])
    np.testing.assert_allclose(vary_clips([clip], robot, 1)[0].qpos, clip.qpos, atol=0.06)


@pytest.mark.parametrize("frames", [MIN_FRAMES, 5 * MAX_FRAMES])
def test_any_length_of_clip_and_either_sign_of_quaternion(robot, frames):
    qpos = np.tile(generate("stand", robot).qpos[0], (frames, 1))
    qpos[::2, 3:7] *= -1
    for clip in vary_clips([Clip("still", qpos)], robot, 4):
        assert MIN_FRAMES <= len(clip.qpos) <= MAX_FRAMES
        assert np.abs(clip.qpos[:, 3]).min() > 0.98


@pytest.mark.parametrize("count", [-1, 10_001])
def test_a_count_out_of_range_is_refused(count):
    with pytest.raises(UserError, match="variations"):
        gym.make_vec(HUMANOID, 1, variations=count)
