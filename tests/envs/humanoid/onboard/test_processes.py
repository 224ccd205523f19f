"""The node, its watchdog and the simulated robot as processes, on loopback.

The node is given a second of patience, so that a busy machine causes no fault of its own.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from simgym.envs.humanoid.benchmarks.node import FAULTS, Operator
from simgym.envs.humanoid.onboard.node.messages import motor_command
from simgym.envs.humanoid.rehearsal.plots import read_log
from simgym.envs.humanoid.rehearsal.rehearsal import Conditions

pytest.importorskip("cyclonedds")
pytestmark = pytest.mark.slow
DOMAIN = 20 + os.getpid() % 40


@pytest.fixture
def operator(exported):
    node = [sys.executable, exported.with_name("policy_node.py"), exported, "--patience-ms", 1000]
    with Operator(Conditions(), DOMAIN).running(node, Path("a.log")) as operator:
        yield operator


@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [("ctrl_c", 0, "node ends"), ("exception", 2, "watchdog has died"), ("sigkill", -9, "moving")],
)
def test_the_end_of_the_node_leaves_the_robot_damped(operator, fault, code, words):
    operator.hold()
    operator.wait(0.3)
    assert not operator.robot.is_damped
    watchdog = operator.watchdog()
    FAULTS[fault](operator)
    operator.wait(until=lambda: operator.robot.is_damped and operator.node.poll() is not None)
    assert (operator.node.returncode, words in operator.printed) == (code, True)
    assert len(read_log(Path("a.log"))[1]) >= 30
    operator.wait(until=lambda: not watchdog.is_running() or watchdog.status() == "zombie")
    assert operator.robot.is_damped


def test_a_node_that_hangs_is_damped_and_stays_so_when_it_wakes(operator):
    operator.hold()
    FAULTS["hang"](operator)
    operator.wait(until=lambda: operator.robot.is_damped)
    operator.node.resume()
    operator.wait(0.7, until=lambda: "damping: the node" in operator.printed)
    assert (operator.robot.is_damped, operator.node.poll()) == (True, None)


def test_it_refuses_to_start_beside_another_controller(operator):
    from simgym.envs.humanoid.onboard.node.dds import Link

    rival, command = Link("lo", DOMAIN), motor_command(5, np.arange(29))
    operator.wait(until=lambda: rival.send(command) or operator.node.poll() is not None)
    assert (operator.node.returncode, "Another controller" in operator.printed) == (2, True)
    assert "passive" not in operator.printed


def test_ros_messages_steer_play_and_stop(exported, robot, walk, monkeypatch):
    from cyclonedds.pub import DataWriter
    from cyclonedds.sub import DataReader
    from cyclonedds.topic import Topic

    from simgym.envs.humanoid.motions.clip import save_clip
    from simgym.envs.humanoid.onboard.node import machine, ros
    from tests.envs.humanoid.onboard.lockstep import Lockstep

    def end(kind, name, message):
        return kind(own, Topic(own, f"rt/{name}", message))

    def tell(name, message):
        (writer := end(DataWriter, name, type(message))).write(message)
        rig.run(each=lambda: bridge.exchange(rig.robot.data.time))
        return writer

    monkeypatch.setattr(machine, "MOVE_SECONDS", 0.1)
    save_clip(walk, robot, Path("walk.npz"))
    rig = Lockstep(exported, [Path("walk.npz")]).run(seconds=1.1).run("1", 0.2).run("2")
    own, stream = ros.participant_on("lo", DOMAIN), rig.node.controller.stream
    bridge = ros.Ros(rig.node, "lo", DOMAIN, rig.said.append)
    joints = end(DataReader, "joint_states", ros.JointState)
    status = end(DataReader, "simgym/status", ros.String)

    names, header = [*ros.ROOT_NAMES, *robot.joint_names], ros.Header(ros.Stamp(0, 0), "")
    tell("cmd_vel", ros.Twist(ros.Vector3(9, 0.1, 0), ros.Vector3(0, 0, -0.5)))
    tell("cmd_vel", ros.Twist(ros.Vector3(np.nan, 0, 0), ros.Vector3(0, 0, 0)))
    assert stream.command.tolist() == [1.2, 0.1, -0.5]
    tell("simgym/reference", ros.JointState(header, names[1:], [0.0] * 35, [], []))
    tell("simgym/reference", ros.JointState(header, names[::-1], [*walk.qpos[9, ::-1]], [], []))
    np.testing.assert_allclose(stream._last, walk.qpos[9])
    tell("simgym/clip", ros.String("jig"))
    assert [line[9:] for line in rig.said[-2:]] == [
        "a reference has no position for root_x, and is passed over.",
        "there is no clip 'jig'.",
    ]
    tell("simgym/clip", ros.String("walk"))
    assert len(stream._next_clip) == len(walk.qpos)
    tell("simgym/stop", ros.Empty(0))
    rig.run(seconds=0.25, each=lambda: bridge.exchange(rig.robot.data.time))
    assert rig.robot.is_damped
    assert json.loads(status.take()[0].data)["cause"] == "stop"
    np.testing.assert_allclose(joints.take()[0].position, rig.robot.data.qpos[7:], atol=0.1)


def test_sim_robot_takes_keys_from_a_pipe_and_records_a_clip():
    command = [sys.executable, "-m", "simgym", "sim-robot", f"--domain={DOMAIN}", "--record=a.npz"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert b"loopback" in process.stdout.readline()
        process.stdin.write(b"gg")
        process.stdin.flush()
        assert b"The robot is down.\n" in iter(process.stdout.readline, b"")
        process.terminate()
        assert b"a.npz" in process.stdout.read()
    heights = np.load("a.npz")["qpos"][:, 2]
    assert (process.returncode, heights[0] > 0.85, heights[-1] < 0.45) == (0, True, True)


def test_bad_options_are_named(cli, exported):
    Path("mine.log").write_text("mine")
    for arguments, message in (
        (["deploy", exported], "--interface"),
        (["deploy", exported, "--interface", "no<such"], "There is no interface 'no<such'"),
        (["deploy", exported, "--interface", "lo", "--mode-machine", 4], "mode_machine 5"),
        (["deploy", exported, "--interface=lo", f"--domain={DOMAIN}", "--log=mine.log"], "exists"),
        (["sim-robot", "--domain", 0], "Real robots"),
        (["sim-robot", "--loss", 2], "loss"),
        (["sim-robot", "--model", "mine.log"], "cannot load"),
    ):
        code, printed = cli(*arguments)
        assert (code, message in printed) == (2, True), printed
    assert Path("mine.log").read_text() == "mine"
