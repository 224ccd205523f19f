"""The controller on what a G1 ships with: Python 3.8, numpy 1.24 and ONNX Runtime 1.19.2."""

import json
import os
import runpy
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from simgym.envs.humanoid.motions.clip import save_clip
from simgym.files import asset_path
from tests.conftest import ROOT

PYTHON = os.environ.get("SIMGYM_ROBOT_PYTHON")
LOOP = runpy.run_path(ROOT / "examples/plain_mujoco.py")
pytestmark = pytest.mark.skipif(
    not PYTHON, reason="SIMGYM_ROBOT_PYTHON must name a Python 3.8 with numpy and ONNX Runtime"
)


@contextmanager
def on_the_robot(program, *arguments):
    """A controller whose methods run in the robot's Python. MuJoCo stays in this one."""
    command = [PYTHON, "-I", Path(__file__).with_name("robot_side.py"), program, *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def call(*message):
            process.stdin.write(json.dumps(message, default=np.ndarray.tolist).encode() + b"\n")
            process.stdin.flush()
            return np.array(json.loads(process.stdout.readline()))

        about = {key: np.array(v) for key, v in json.loads(process.stdout.readline()).items()}
        methods = ("reset", "push", "decide", "targets", "torques", "read_clip")
        yield SimpleNamespace(
            stream=SimpleNamespace(lookahead=int(about["lookahead"])),
            body=SimpleNamespace(stance=about["stance"]),
            **about,
            **{name: partial(call, name) for name in methods},
        )


@pytest.mark.parametrize("precision", [["--int8"], []], ids=["int8", "float32"])
def test_it_walks_and_stops_under_the_robots_python(cli, robot, walk, precision):
    assert cli("export", "humanoid", "--out", "g1.onnx", *precision)[0] == 0
    save_clip(walk, robot, Path("walk.npz"))
    Path("joints.json").write_text(json.dumps(robot.joint_names))
    with on_the_robot("g1_controller.py", "g1.onnx", "joints.json") as controller:
        versions = [version.rpartition(".")[0] for version in controller.versions]
        assert versions == ["3.8", "1.24", "1.19"]
        model = LOOP["load_model"](asset_path("robots", "g1.xml"), controller)
        frames, loop = controller.read_clip("walk.npz"), (20, 1.0, np.random.default_rng(0))
        played = [LOOP["run"](model, controller, frames, len(frames), *loop) for _ in range(5)]
        success, error_mm, *_ = np.mean([LOOP["judge"](model, one, frames) for one in played], 0)
        assert success == 1
        assert error_mm < 30
        assert LOOP["stays_up"](model, controller, frames, *loop)
