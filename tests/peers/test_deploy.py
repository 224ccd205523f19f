"""The node and the simulated robot against Unitree's SDK and a real rclpy, on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from simgym.envs.humanoid.benchmarks.node import Operator
from simgym.envs.humanoid.onboard.node.messages import COMMAND, STATE, Wire, crc
from simgym.envs.humanoid.rehearsal.rehearsal import Conditions
from tests.envs.humanoid.onboard.test_messages import random_message

PYTHON, SDK, ROS = (
    os.environ.get(f"SIMGYM_{name}") for name in ("ROBOT_PYTHON", "UNITREE_SDK", "ROS_PYTHON")
)
pytestmark = pytest.mark.skipif(not (PYTHON and SDK and ROS), reason="run make test-peers")
DOMAIN, ROS_DOMAIN = 61, 62
PATIENT = ["--patience-ms", 1000]


def start(python, script, *arguments):
    settings = {"PYTHONPATH": SDK, "ROS_DOMAIN_ID": str(ROS_DOMAIN)}
    settings["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SYSTEM_DEFAULT"  # It leaves that to the profile.
    settings["FASTDDS_DEFAULT_PROFILES_FILE"] = str(Path(__file__).with_name("loopback.xml"))
    command = [python, Path(__file__).with_name(script), *map(str, arguments)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | settings, **pipes)


def answer(operator, peer):
    try:
        operator.wait(until=lambda: peer.poll() is not None)
    finally:
        peer.kill()
    assert peer.returncode == 0
    return peer.communicate()[0]


@pytest.fixture
def export(cli):
    assert cli("export", "humanoid", "--out", "g1.onnx", "--int8")[0] == 0


@pytest.mark.parametrize(("kind", "layout"), [("command", COMMAND), ("state", STATE)])
def test_the_sdks_crc_is_ours(kind, layout):
    messages, wire = [random_message(layout, seed) for seed in range(1000)], Wire(layout)
    lines = "".join(f"{kind} {wire.encode(one).hex()}\n" for one in messages)
    theirs = start(PYTHON, "unitree_side.py", "crc").communicate(lines)[0].split()
    assert [*map(int, theirs)] == [*map(crc, messages)]


def test_the_sdk_reads_the_simulated_robot_and_bends_its_elbow():
    operator = Operator(Conditions(), DOMAIN)
    read = float(answer(operator, start(PYTHON, "unitree_side.py", "move", DOMAIN)))
    assert [read, operator.robot.data.qpos[7 + 18]] == pytest.approx([-0.5] * 2, abs=0.1)


def test_the_sdk_reads_the_nodes_commands(export):
    node = [sys.executable, "-m", "simgym", "deploy", "g1.onnx", *PATIENT]
    with Operator(Conditions(), DOMAIN).running(node, Path("a.log")) as operator:
        operator.hold()
        heard = answer(operator, start(PYTHON, "unitree_side.py", "listen", DOMAIN))
    assert heard.split() == ["True", "True", "5"]


@pytest.mark.parametrize("python", [PYTHON, sys.executable], ids=["robots-python", "ours"])
def test_rclpy_steers_the_standalone_node_and_reads_its_joints(export, python):
    node = [python, "-I", "g1_node.py", "g1.onnx", "--ros-domain", ROS_DOMAIN, *PATIENT]
    with Operator(Conditions(), DOMAIN).running(node, Path("a.log")) as operator:
        operator.stand_up()
        report = json.loads(answer(operator, start(ROS, "ros_side.py")))
        assert (report["cause"], operator.robot.is_damped) == ("stop", True)
        assert np.ptp(report["knees"]) > 0.3
        assert operator.robot.data.qpos[0] > 1.5
