"""The state machine on the simulated robot. test_processes.py has what needs real processes."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

from simgym.envs.humanoid.benchmarks.node import FAULTS
from simgym.envs.humanoid.motions.clip import save_clip
from simgym.envs.humanoid.motions.generated import generate
from simgym.envs.humanoid.onboard.node import machine
from simgym.envs.humanoid.onboard.node.log import Log
from simgym.envs.humanoid.onboard.node.messages import BUTTON_BITS, REMOTE, crc
from simgym.envs.humanoid.onboard.node.repertoire import Repertoire
from simgym.envs.humanoid.rehearsal.plots import read_log
from tests.envs.humanoid.onboard.lockstep import Lockstep

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    monkeypatch.setattr(machine, "LISTEN_SECONDS", 0.02)
    monkeypatch.setattr(machine, "MOVE_SECONDS", 0.5)


def with_metadata(source, path, **changes):
    model = onnx.load(source)
    entries = {one.key: json.loads(one.value) for one in model.metadata_props} | changes
    onnx.helper.set_model_props(model, {k: json.dumps(v) for k, v in entries.items() if v != ()})
    onnx.save(model, path)
    return Path(path)


def running(export):
    """It still hangs, which no fault minds."""
    rig = Lockstep(export).run().run("1", 0.52).run("2", 0.06)
    assert (rig.node.mode, rig.robot.is_damped) == ("running", False)
    return rig


def test_no_command_goes_out_before_the_watchdog_can_be_armed(exported):
    rig, ticks = Lockstep(exported).run(seconds=1.1), []
    rig.run("1", each=lambda: ticks.append((rig.node.is_sending, len(rig.sent))))
    assert [sent for is_sending, sent in ticks if is_sending][:2] == [0, 1]


def test_a_target_past_a_joints_range_is_sent_as_a_torque(exported, robot):
    rig = running(exported)
    rig.node.controller.network.step = lambda _: 2.0 * (np.arange(29) == 4)
    ankle = np.array([rig.run(seconds=0.002).sent[-1]["motor_cmd"][4] for _ in range(15)])
    assert ankle["q"].max() == pytest.approx(robot.upper[4])
    assert ankle["tau"].max() > 1
    assert not rig.run(" ").sent[-1]["motor_cmd"]["tau"].any()


def test_it_stands_up_walks_by_the_stick_plays_a_clip_and_logs_it(cli, exported, robot):
    save_clip(generate("squat", robot), robot, Path("squat.npz"))
    rig = Lockstep(exported, [Path("squat.npz")], delay_ms=4, jitter_ms=4, loss=0.1).stand_up()
    log, qpos = Log(Path("a.log"), rig.node, print), rig.robot.data.qpos
    rig.run("wwww", 2.5, lambda: log.add(rig.robot.data.time))
    assert qpos[0] > 1.2
    assert not rig.run("0").node.controller.stream.command.any()
    rig.run("x", 5.3)
    assert rig.node.controller.stream.state == "following"
    assert min(pose[2] for pose in rig.rehearsal.poses) < 0.62
    rig.run("y", 2)
    assert (rig.node.mode, rig.node.controller.stream.state) == ("running", "standing")
    assert qpos[2] > 0.7
    rig.run(" ", 0.1, lambda: log.add(rig.robot.data.time))
    log.close()

    with Path("a.log").open("ab") as file:
        file.write(b"a row that a kill cut short")
    rows = read_log(Path("a.log"))[1]
    assert (len(rows), rows["command"].max()) == (1300, pytest.approx(1.2))
    assert 0 < np.nanmean(np.abs(rows["target"] - rows["position"])) < 0.2
    code, printed = cli("plot-log", "a.log", "--out", "a.png", "--end", 2)
    assert (code, "damping (stop)" in printed) == (0, True)
    assert "--start" in cli("plot-log", "a.log", "--out", "b.png", "--start", 99)[1]
    assert "no log" in cli("plot-log", "a.png", "--out", "b.png")[1]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        *[("stop_button", "stop"), ("stale_state", "stale"), ("bad_crc", "crc"), ("nan", "nan")],
        *[("hot_motor", "hot"), ("tilt", "tilt"), ("joint_speed", "speed")],
    ],
)
def test_a_fault_of_the_robot_ends_in_damping(exported, fault, cause):
    FAULTS[fault](rig := running(exported))
    assert (rig.run().node.cause, rig.robot.is_damped) == (cause, True)
    assert rig.run("2", 0.2).robot.is_damped


def test_a_late_policy_ends_in_damping(exported):
    rig = running(exported)
    decide = rig.node.controller.decide

    def slowly(*readings):
        rig.lost_seconds += 0.026  # No single gap is too long, but it falls ever further behind.
        decide(*readings)

    rig.node.controller.decide = slowly
    assert (rig.run().node.cause, rig.robot.is_damped) == ("late", True)


def test_a_policy_that_gives_nan_ends_in_damping(exported):
    rig = running(exported)
    rig.node.controller.network.radians[3] = np.nan
    assert (rig.run().node.reason, rig.robot.is_damped) == ("the policy gave NaN", True)


def altered(rig, change):
    def states():
        for state in rig.arrived:
            change(state)
            state["crc"] = crc(state)
        return rig.arrived

    rig.states = states
    return rig


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda state: state["tick"].fill(7), "stale"),
        (lambda state: state["motor_state"]["motorstate"].put(4, 512), "motor"),
        (lambda state: state["imu_state"]["quaternion"].fill(0), "nan"),
    ],
)
def test_a_frozen_clock_a_motors_error_and_a_dead_imu_end_in_damping(exported, change, cause):
    rig = altered(running(exported), change).run()
    assert (rig.node.cause, rig.robot.is_damped) == (cause, True)


def test_only_a_fresh_plain_press_starts_each_step(exported):
    def hold(*names):
        mask = sum(BUTTON_BITS[name] for name in names)
        return altered(rig, lambda s: s["wireless_remote"].view(REMOTE)["buttons"].fill(mask)).run()

    rig = Lockstep(exported)
    for names in (["start"], [], ["A"], ["L2"], ["L2", "start"], []):
        assert (hold(*names).node.mode, rig.sent) == ("passive", [])
    before = rig.robot.data.qpos[7:].copy()
    assert np.abs(hold("start").node.targets - before).max() < 0.05
    assert hold("A").run(seconds=0.6).node.mode == "holding"
    assert hold("L2", "B").node.mode == "damping"
    assert hold("start").node.mode == "moving"


def test_another_variant_is_refused_before_any_command(exported):
    with pytest.raises(ValueError, match="mode_machine 4, but the policy is for 5"):
        Lockstep(exported, mode_machine=4).run("1")


def test_a_skill_takes_over_between_the_blends_alone(exported, robot):
    wave = generate("wave", robot)
    save_clip(replace(wave, qpos=wave.qpos[:110]), robot, Path("wave.npz"))
    rig = Lockstep(exported, skills=[(exported, Path("wave.npz"))]).stand_up()
    skill, seen = rig.node.repertoire.clips["wave"][1], []
    step = skill.step
    skill.step = lambda obs: seen.append(rig.node.controller.window[:, 7:]) or step(obs)
    rig.run("x", 3.6)
    assert len(seen) == 110 - 69
    np.testing.assert_allclose(seen[0], wave.qpos[51:70, 7:])
    assert (rig.node.mode, rig.node.controller.stream.state) == ("running", "standing")


def test_what_cannot_run_is_refused_by_name(exported, robot, walk):
    lying, jumping = walk.qpos.copy(), walk.qpos.copy()
    lying[:, 2:7], jumping[70:, 0] = [0.2, 0.5**0.5, 0, -(0.5**0.5), 0], 9
    for qpos, message in ((lying, "on the floor"), (jumping, "frame 70"), (lying[:9], "shorter")):
        save_clip(replace(walk, qpos=qpos), robot, Path("a.npz"))
        with pytest.raises(ValueError, match=message):
            Repertoire(exported, [Path("a.npz")])
    with pytest.raises(ValueError, match="not a clip"):
        Repertoire(exported, [exported])
    with pytest.raises(ValueError, match="not a whole ONNX"):
        Repertoire(Path("a.npz"))
    with pytest.raises(ValueError, match=r"--skill skill\.onnx"):
        Repertoire(with_metadata(exported, "skill.onnx", stands=False))
    with pytest.raises(ValueError, match="Export it again"):
        Repertoire(with_metadata(exported, "old.onnx", gait=()))
