import json
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from simgym import MujocoTask, UserError, load_policy
from simgym.disturbances.choice import fitting
from tests.conftest import ROOT
from tests.helpers import assert_same, run_python
from tests.toys import REACH


@pytest.fixture
def putt(monkeypatch, tmp_path):
    """The example, as a user's files in the working folder."""
    for name in ("putt.py", "putt.yaml"):
        shutil.copy(ROOT / "examples" / name, name)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("putt")
    del sys.modules["putt"], gym.registry["Putt-v0"]


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_the_example_is_short_and_a_proper_env(putt):
    assert len(Path("putt.py").read_text().splitlines()) < 150
    check_env(gym.make("Putt-v0", render_size=(32, 18)).unwrapped)


@pytest.mark.slow
def test_it_gets_disturbances_and_replays_from_a_snapshot(putt):
    names = fitting(putt.Putt().disturbance_suite.world)
    assert {"push", "mass", "friction", "motor_strength", "camera_shift", "lighting"} <= set(names)
    envs, twin = (putt.Putt(3, image_size=16, disturbances=dict.fromkeys(names, 0.5)) for _ in "ab")
    envs.reset(seed=0)
    for _ in range(20):
        obs, *_ = envs.step(envs.expert_action())
    assert_same(twin.set_state(envs.get_state()), obs)
    for _ in range(110):
        assert_same(envs.step(envs.expert_action())[:4], twin.step(twin.expert_action())[:4])


def test_fields_follow_the_state_and_kept_arrays_are_in_snapshots(putt):
    class Counting(putt.Putt):
        def begin(self, ids, options):
            super().begin(ids, options)
            self.keep("touches")[ids] = 7

    envs = Counting(2)
    envs.reset(seed=0)
    for _ in range(3):
        assert_same(envs.field("xpos")[:, 1, :2], envs.qpos[:, :2])
        envs.step(np.ones((2, 2)))
    snapshot = envs.get_state()
    envs.keep("touches")[:] = 0
    envs.set_state(snapshot)
    assert envs.keep("touches").tolist() == [7, 7]


@pytest.mark.filterwarnings("ignore:A simulation diverged")
def test_a_diverged_env_ends_alone(putt):
    envs = putt.Putt(2)
    envs.reset(seed=0)
    envs.qvel[0] = np.nan
    obs, reward, terminated, _, info = envs.step(np.zeros((2, 2)))
    assert (terminated.tolist(), info["failure"].tolist()) == ([True, False], ["diverged", ""])
    assert np.isfinite([*obs["proprio"].ravel(), *reward]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mjcf": "<mujoco><oops/></mujoco>"}, "Broken.mjcf: .*oops"),
        ({"mjcf": "missing.xml"}, "missing.xml"),
        ({"cameras": {"image": "tpo"}}, "Did you mean 'top'"),
        ({"sense": lambda self: {"time": np.zeros(1)}}, "a row of values an env"),
        ({"control_dt": 0.025}, "whole multiple"),
    ],
)
def test_mistakes_in_a_task_are_named(putt, change, message):
    assert issubclass(putt.Putt, MujocoTask)
    with pytest.raises(UserError, match=message):
        type("Broken", (putt.Putt,), change)()


@pytest.mark.slow
def test_it_is_collected_cloned_and_swept(putt, cli):
    small = ["env.image_size=16", "trainer.max_steps=300", "trainer.num_envs=8"]
    small += ["trainer.eval_episodes=2", "env.render_size=[32,18]"]
    code, printed = cli("collect", "putt:Putt", "--episodes", 3, "--out", "data", small[0])
    assert (code, "3 successes" in printed) == (0, True)
    assert cli("train", "putt.yaml", "--out", "offline", *small, "trainer.dataset=data")[0] == 0
    assert cli("train", "putt.yaml", "--out", "run", *small)[0] == 0
    assert Path("run/video.mp4").exists()
    assert set(load_policy("run").observation_space) == {"image", "proprio"}
    options = "--only", "motor_strength", "--levels", "0,1", "--episodes", 2, "--out", "report"
    assert cli("robustness", "run", "expert", *options)[0] == 0
    expert = json.loads(Path("report/robustness.json").read_text())["policies"][1]
    assert expert["sweeps"]["motor_strength"]["points"][0]["success_rate"] == 1


@pytest.mark.slow
def test_it_trains_under_sb3_with_spawn_workers(putt):
    script = "import putt; print(putt.train_with_sb3(1024).num_timesteps)"
    assert run_python("-c", script).split()[-1] == "1024"


@pytest.mark.slow
def test_chunked_teaches_any_task_that_has_an_expert(cli):
    Path("clone.yaml").write_text("env: {id: tests.toys:Reach}\ntrainer: {name: chunked}")
    small = "trainer.max_steps=16000", "trainer.batch_size=32", "trainer.learning_rate=0.01"
    assert cli("train", "clone.yaml", *small, "policy.hidden=32", "policy.horizon=2")[0] == 0
    assert json.loads(Path("runs/clone/eval.json").read_text())["success_rate"] > 0.9
    obs, _ = gym.make(REACH).reset(seed=0)
    actions = [load_policy("runs/clone", runtime).act(obs) for runtime in ("torch", "onnx")]
    np.testing.assert_allclose(*actions, atol=1e-5)
    code, printed = cli("train", "clone.yaml", "env.id=Pendulum-v1")
    assert (code, "has no expert to clone" in printed) == (2, True)
