"""Presets and ranges."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest

import simgym
from simgym import UserError
from simgym.config import Config
from simgym.disturbances.choice import disturbance_class, fitting
from simgym.runs.experiment_files import load_experiment
from tests.conftest import HUMANOID
from tests.toys import REACH

VISUAL = {"camera_shift", "lighting", "surface_colour", "image_noise", "fog"}


def members(env_id, disturbances, **settings):
    return gym.make_vec(env_id, 1, disturbances=disturbances, **settings).disturbance_suite.members


@pytest.mark.parametrize(
    ("env_id", "count"), [("simgym/ArmPick-v0", 6), ("simgym/Drive-v0", 7), (HUMANOID, 8)]
)
def test_each_task_has_a_realistic_preset_that_needs_no_cameras(env_id, count):
    found = members(env_id, "realistic")
    assert len(found) == count
    if env_id != HUMANOID:
        assert members(env_id, "realistic", obs="state").keys() == found.keys() - VISUAL


def test_one_part_of_a_preset_can_be_changed():
    changes = {"push": 0.5, "friction": {"scale": 0.6}, "mass": None, "imu_noise": {"level": 1}}
    env = gym.make_vec(HUMANOID, 8, disturbances={"preset": "realistic", **changes})
    env.reset(seed=0)
    found = env.disturbance_suite.members
    assert (found["push"].values.speed, found["imu_noise"].values.radians) == (1, 0.2)
    assert (found["sensor_delay"].values.ms, "mass" in found) == (15, False)
    assert 0.6 < found["friction"].scale.min() < found["friction"].scale.max() < 1


def test_an_override_keeps_the_preset():
    overrides = ["env.disturbances=realistic", "env.disturbances.push=0.5"]
    settings = load_experiment("humanoid-quick", overrides).env.settings
    assert settings["disturbances"] == {"preset": "realistic", "push": 0.5}


def test_a_preset_that_an_env_lacks_is_refused():
    with pytest.raises(UserError, match="Did you mean 'realistic'"):
        members(HUMANOID, "realistc")
    with pytest.raises(UserError, match="has no preset 'realistic'"):
        simgym.Disturb(gym.make("Pendulum-v1"), "realistic")


def test_a_range_is_drawn_for_each_episode():
    ranges = {"friction": {"scale": [0.3, 1.2]}, "push": {"speed": 0.1, "interval": (0.04, 0.2)}}
    env = gym.make_vec(HUMANOID, 64, physics="fast", start="first", disturbances=ranges)
    env.reset(seed=0)
    reports = [env.step(np.zeros((64, 29)))[4]["disturbances"] for _ in range(10)]
    scales, intervals = reports[0]["friction"]["scale"], reports[0]["push"]["drawn_interval"]
    assert 0.3 <= scales.min() < 0.4 < 1.1 < scales.max() <= 1.2
    np.testing.assert_allclose(env.physics.expanded["pair_friction"][:, 0, 0], scales)
    pushes = sum(report["push"]["speed"] > 0 for report in reports)
    np.testing.assert_allclose(pushes, 10 / np.rint(intervals / 0.02), atol=0.99)


@pytest.mark.parametrize("env_id", [HUMANOID, "simgym/ArmConveyor-v0", "simgym/Drive-v0"])
def test_every_disturbance_acts_on_the_value_that_was_drawn(env_id):
    names = fitting(gym.make_vec(env_id, 1).disturbance_suite.world)
    low, high = ({n: disturbance_class(n).values_at(at) for n in names} for at in (0.5, 1))
    spans = {n: {k: sorted([v, high[n][k]]) for k, v in low[n].items()} for n in names}
    envs = [gym.make_vec(env_id, 2, disturbances=one) for one in (low, spans)]
    with pytest.MonkeyPatch.context() as patch:

        def draw_the_low_values(member, bounds, ids):
            for key, value in member.values_at(0.5).items() if bounds else ():
                member.drawn_values[key][ids] = value

        patch.setattr("simgym.disturbances.suite.draw_values", draw_the_low_values)
        for env in envs:
            env.reset(seed=0)
            env.seen = [env.step(env.hold_action())[0] for _ in range(4)][-1]
    for part, values in envs[0].seen.items():
        np.testing.assert_array_equal(envs[1].seen[part], values)


class Gain(simgym.Disturbance):
    class Values(Config):
        gain: float = 1.0

    harsh: ClassVar = {"gain": 0.0}

    def action(self, actions, ids):
        return actions * self.values.gain


def test_a_users_disturbance_takes_ranges_as_it_is():
    env = gym.make_vec(REACH, 5, disturbances={f"{__name__}:Gain": {"gain": [0.2, 0.8]}})
    env.reset(seed=0)
    before = env.position.copy()
    (report,) = (v for k, v in env.step(np.ones((5, 2)))[4]["disturbances"].items() if k[0] != "_")
    np.testing.assert_allclose((env.position - before)[:, 0], 0.3 * report["drawn_gain"])
    assert len(set(report["drawn_gain"])) == 5


@pytest.mark.parametrize(
    ("scale", "cause"),
    [
        ([1.2, 0.3], "lower end first"),
        ([0.3], r"\[low, high\]"),
        ([-1, 1], "greater than or equal"),
    ],
)
def test_a_faulty_range_names_its_key(scale, cause):
    with pytest.raises(UserError, match=rf"disturbances\.friction\.scale: .*{cause}"):
        members(HUMANOID, {"friction": {"scale": scale}})
