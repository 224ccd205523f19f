"""Windows of clips, the lengths that grow with a robot, and settings as they are stored."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import mujoco
import numpy as np
import pytest

from simgym.adapters.making import comparable_settings, evaluation_settings, resolve_settings
from simgym.envs.humanoid.motions.clip import Clip, save_clip
from simgym.envs.humanoid.settings import HumanoidSettings
from simgym.envs.humanoid.sim.reference import lay_end_to_end
from simgym.files import asset_path
from simgym.runs.experiment_files import load_experiment
from simgym.runs.folder import RunFolder
from tests.conftest import HUMANOID
from tests.envs.humanoid.poses import carry, shifted


def test_windows_are_consecutive_cases_that_stay_where_they_are(robot, walk):
    save_clip(Clip("brief", walk.qpos[:40]), robot, Path("brief.npz"))
    env = gym.make_vec(
        HUMANOID, 1, motions=["walk", "brief.npz"], window_seconds=2.5, start_noise=0
    )
    cases = [(case.name, case.steps) for case in env.cases()]
    assert cases == [("walk@0-2.5s", 125), ("walk@2.5-5s", 125), ("brief", 39)]
    info, rewards = carry(env, walk.qpos[125:251], clip=1)
    assert (info["is_success"], len(rewards)) == (True, 125)
    assert info["metrics"]["global_error_mm"] < 1e-6
    assert len(gym.make_vec(HUMANOID, 1, window_seconds=2).cases()) == 3


@pytest.mark.slow
@pytest.mark.parametrize(("motions", "cases", "size"), [("[walk,turn]", 6, 2), ("walk", 3, 3)])
def test_an_interval_counts_clips_and_not_their_windows(cli, motions, cases, size):
    settings = f"env.motions={motions}", "env.window_seconds=2"
    cli("eval", "random", "--env", HUMANOID, *settings, "--episodes", cases, "--json", "e.json")
    score = json.loads(Path("e.json").read_text())
    assert (len(score["cases"]), score["sample_size"]) == (cases, size)


def test_many_windows_are_laid_out_alike_on_several_threads():
    env = gym.make_vec(HUMANOID, 1, window_seconds=0.1, num_threads=3)
    alone = lay_end_to_end([clip.qpos for clip in env.clips], env.state.robot, env.state.ground)
    assert len(env.clips) == 60
    for shared, single in zip(env.reference, alone, strict=True):
        np.testing.assert_array_equal(shared, single)


@pytest.fixture
def half_g1():
    spec = mujoco.MjSpec.from_file(str(asset_path("robots", "g1.xml")))
    for part in (*spec.bodies, *spec.geoms):
        part.pos = part.pos / 2
    for geom in spec.geoms:
        geom.size, geom.fromto = geom.size / 2, geom.fromto / 2
    spec.compile()
    Path("g1.xml").write_text(spec.to_xml())
    return str(Path(shutil.copy(asset_path("robots", "g1.yaml"), ".")).absolute())


@pytest.mark.slow
def test_default_lengths_grow_with_the_robot_and_given_ones_stay(half_g1):
    def outcome(lift, **settings):
        env = gym.make_vec(HUMANOID, 1, **settings)
        info, _ = carry(env, shifted(env.clips[0].qpos, 2, lift))
        return info["failure"], info["is_success"], info["reward_terms"]["position"]

    usual = {"robot": half_g1, "motions": "stand", "window_seconds": 0.2}
    stored = resolve_settings(HUMANOID, usual | {"rewards": {"position": 1}})
    assert outcome(0.12, **stored) == ("", True, pytest.approx(np.exp(-((0.12 / 0.15) ** 2)), 1e-3))
    assert outcome(0.13, **stored)[0] == "height"
    metres = {"terminations": {"height": {"metres": 0.25}}, "rewards": {"position": {"scale": 0.3}}}
    stored = resolve_settings(HUMANOID, usual | metres)
    assert outcome(0.24, **stored) == ("", False, pytest.approx(0.05 * np.exp(-(0.8**2))))
    assert outcome(0.13, **evaluation_settings(HUMANOID, stored))[0] == "height"


@pytest.mark.parametrize("own_robot", [False, True])
def test_settings_as_an_earlier_version_spelled_them_out_are_the_same(half_g1, own_robot):
    now = load_experiment("humanoid-quick", [f"env.robot={half_g1}"] * own_robot)
    numbers = {key: HumanoidSettings.default_terms(key) for key in ("rewards", "terminations")}
    env = {k: v for k, v in now.env.settings.items() if k not in ("fps", "up", "scene")} | numbers
    for fps, changes in ((30.0, set()), (60.0, {"env.csv_fps"})):
        old = now.parse(now.model_dump() | {"env": {"id": HUMANOID, **env, "csv_fps": fps}})
        RunFolder(Path()).write_config(old)
        assert RunFolder(Path()).changes(now) == changes
        both = [comparable_settings(HUMANOID, one.env.settings) for one in (old, now)]
        assert (both[0] == both[1]) == (not changes)


def test_a_teacher_takes_all_that_is_said_of_the_motions():
    student = load_experiment("humanoid", ["env.fps=60", "env.up=-y", "env.window_seconds=3"])
    trainer = student.trainer_settings()
    teacher = HumanoidSettings.parse(
        trainer.teacher_recipe.experiment_for(student, trainer).env.settings
    )
    assert (teacher.hints().fps, teacher.hints().up, teacher.window_seconds) == (60, "-y", 3)
