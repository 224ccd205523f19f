import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from scipy.spatial.transform import Rotation

from simgym import SimgymWarning, UserError, load_policy
from simgym.envs.humanoid.env import HumanoidTrack
from simgym.envs.humanoid.motions.clip import save_clip
from simgym.envs.humanoid.onboard.attitude import Attitude
from simgym.envs.humanoid.onboard.joints import JointMap
from simgym.export.standalone import plan_programs, write_program
from simgym.files import asset_path
from tests.conftest import HUMANOID, ROOT
from tests.helpers import run_python


@pytest.fixture(scope="module")
def make(exported):
    program = runpy.run_path(exported.with_name("policy_controller.py"))
    return lambda *arguments: program["Controller"](exported, *arguments)


@pytest.mark.slow
def test_it_aims_where_the_env_does_whatever_the_motors_and_the_imus_conventions(
    exported, make, robot, walk
):
    random = np.random.default_rng(0)
    order, sign, offset = random.permutation(29), random.choice([-1, 1], 29), random.normal(size=29)
    motors = zip(np.array(robot.joint_names)[order], sign.tolist(), offset, strict=True)
    entries = [{"name": name, "sign": s, "offset": o, "unit": "deg"} for name, s, o in motors]
    Path("joints.json").write_text(json.dumps([*entries, None]), "utf-8-sig")
    controller, policy = make("joints.json", 0), load_policy(exported)
    np.testing.assert_array_equal(controller.kp, [*robot.kp[order], 0])

    def raw(values, offset=offset):
        return [*sign * np.degrees(values[order]) + offset, 0]

    env = HumanoidTrack(start="first", start_noise=0, **policy.env_kwargs)
    obs, north, errors = env.reset(seed=0)[0], Rotation.from_euler("z", 2.0), []
    controller.reset(walk.qpos)
    for time in np.arange(120) / 50:
        qpos, qvel = env.qpos[0], env.qvel[0]
        quat = (north * Rotation.from_quat(qpos[3:7], scalar_first=True)).as_quat(scalar_first=True)
        controller.decide(time, quat, qvel[3:6], raw(qpos[7:]), raw(qvel[6:], 0))
        obs = env.step(policy.act(obs))[0]
        wanted = raw(env.physics.ctrl[0].clip(robot.lower, robot.upper))
        errors.append(np.abs(controller.targets(time + 0.01) - wanted).max())
    assert errors[0] < 1e-3
    assert np.median(errors) < 0.5  # degrees: INT8 rounds nearly equal inputs differently


@pytest.mark.slow
@pytest.mark.parametrize("way", [1, -1])
def test_torques_make_up_for_a_clamped_target_until_the_joint_is_at_its_stop(make, robot, way):
    entries = [{"name": name, "sign": -1, "unit": "deg"} for name in robot.joint_names[::-1]]
    Path("joints.json").write_text(json.dumps(entries))
    controller = make("joints.json")
    stance = controller.targets(0)
    assert not controller.torques(0, stance).any()
    stop, middle = robot.upper if way > 0 else robot.lower, (robot.lower + robot.upper) / 2
    controller.network.step = lambda _: stop + way * 0.2 - controller.window[1, 7:]
    controller.decide(0, [1, 0, 0, 0], [0, 0, 0], stance, 0 * stance)
    np.testing.assert_allclose(controller.targets(1), -np.degrees(stop[::-1]))
    for angles, share in (middle, 1), (stop - way * 0.05, 0.5), (stop, 0), (stop + way * 0.1, 0):
        torques = controller.torques(1, -np.degrees(angles[::-1]))
        np.testing.assert_allclose(torques, -way * share * 0.2 * robot.kp[::-1], atol=1e-9)


@pytest.mark.slow
def test_it_walks_and_stops_in_a_plain_loop_without_simgym(exported, robot, walk):
    save_clip(walk, robot, Path("walk.npz"))
    arguments = [str(exported), str(asset_path("robots", "g1.xml")), "walk.npz", "--runs", "1"]
    printed = run_python(
        "-c",
        "import runpy, sys; sys.modules.update(dict.fromkeys(['simgym', 'torch', 'scipy']));"
        f"main = runpy.run_path({str(ROOT / 'examples/plain_mujoco.py')!r})['main'];"
        f"[main({arguments} + more) for more in ([], ['--cut'])]",
    )
    assert "success in 100%" in printed
    assert "standing in 100%" in printed


def test_the_filter_steadies_a_jittering_imu_and_does_not_lag():
    random, times, gyro = np.random.default_rng(0), np.arange(200) / 50, np.array([0.5, -2, 1])
    true = Rotation.from_euler("x", 1) * Rotation.from_rotvec(times[:, None] * gyro)
    read = (true * Rotation.from_rotvec(random.normal(0, 0.05, (200, 3)))).as_quat(
        scalar_first=True
    )
    read *= random.choice([-1, 1], (200, 1))

    def error(attitude):
        quats = [attitude.update(time, quat, gyro) for time, quat in zip(times, read, strict=True)]
        return (true.inv() * Rotation.from_quat(quats, scalar_first=True)).magnitude().mean()

    steady = Attitude(0.2)
    assert error(steady) < 0.3 * error(Attitude(0))
    np.testing.assert_allclose(steady.update(5.0, read[0], gyro), read[0])  # after a pause


@pytest.mark.slow
def test_unsound_readings_change_nothing(make):
    controller = make()
    angles, upright = controller.targets(0), [1, 0, 0, 0]
    controller.decide(0, upright, [0, 0, 0], angles, 0 * angles)
    before = controller.targets(0.03)
    for readings, message in (
        (([0, 0, 0, 0], [0, 0, 0], angles, angles), "unit wxyz"),
        ((upright, [0, np.nan, 0], angles, angles), "NaN"),
        ((upright, [0, 0, 0], np.degrees(angles), angles), "left_hip_pitch_joint reads"),
        ((upright, [0, 0, 0], angles[1:], angles), "29 motors"),
    ):
        with pytest.raises(ValueError, match=message):
            controller.decide(0.02, *readings)
    np.testing.assert_array_equal(controller.targets(0.03), before)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('["a"]', "missing: b"),
        ('["a", "b", "c"]', "unknown: c"),
        ('["a", "b", "a"]', "repeated: a"),
        ('["a", {"name": "b", "sign": 2}]', "sign must be"),
        ('["a", {"name": "b", "sign": 1, "sign": -1}]', "a key repeats"),
        ('["a", {"name": "b", "ofset": 2}]', "the keys are"),
        ('["a", {"name": "b", "offset": NaN}]', "offset must be"),
        ('["a", {"name": "b", "unit": "grad"}]', "unit must be"),
        ('{"a": 1}', "a JSON list"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_joint_map_is_named(text, message):
    Path("joints.json").write_text(text)
    with pytest.raises(ValueError, match=f"^joints.json: .*{message}"):
        JointMap(["a", "b"], "joints.json")


@pytest.mark.slow
def test_a_policy_that_reads_privileged_gets_no_controller(cli):
    code, output = cli("export", "humanoid-teacher", "--out", "a.onnx", "--controller", "a.py")
    assert (code, "`privileged`" in output, list(Path().iterdir())) == (2, True, [])
    code, output = cli("export", "humanoid-teacher", "--out", "a.onnx")
    assert (code, "`privileged`" in output, list(Path().iterdir())) == (0, True, [Path("a.onnx")])


@pytest.mark.slow
@pytest.mark.parametrize("version", ["1.9.0", "1.18.1"])
def test_an_old_runtime_is_refused_before_it_sees_the_model(make, monkeypatch, version):
    monkeypatch.setattr(onnxruntime, "__version__", version)
    monkeypatch.delattr(onnxruntime, "InferenceSession")
    with pytest.raises(RuntimeError, match=f"1.19 or later, not {version}"):
        make()


def _reading(**sizes):
    """As much of a policy as decides on its controller."""
    space = gym.spaces.Dict({part: gym.spaces.Box(-1, 1, (n,)) for part, n in sizes.items()})
    settings = {"motions": "stand"}
    return SimpleNamespace(
        policy=None, observation_space=space, env_id=HUMANOID, env_kwargs=settings
    )


def test_a_part_that_a_subclass_adds_is_named_and_gets_no_controller():
    with pytest.warns(SimgymWarning, match="No controller.*`height`"):
        assert plan_programs(_reading(proprio=93, height=1), Path("a.onnx"), None) == {}
    with pytest.raises(UserError, match="`height`"):
        plan_programs(_reading(proprio=93, height=1), Path("a.onnx"), Path("a.py"))


def test_a_part_that_a_subclass_resizes_gets_no_controller():
    with pytest.raises(UserError, match=r"`proprio` with the shape \(94,\)"):
        plan_programs(_reading(proprio=94), Path("a.onnx"), Path("a.py"))


@pytest.mark.slow
def test_the_export_names_the_variant_of_the_robot(make):
    assert make().mode_machine == 5


def test_only_a_controller_with_other_content_needs_overwrite():
    runner, model = _reading(proprio=93), Path("a.onnx")
    path, source = plan_programs(runner, model, None)["controller"]
    write_program(path, source)
    assert path.read_bytes() == source.encode()
    path.write_text(source, "utf-8", newline="\r\n")
    write_program(*plan_programs(runner, model, None)["controller"])
    path.write_text("# mine")
    with pytest.raises(UserError, match=r"a_controller\.py exists.*--overwrite"):
        plan_programs(runner, model, None)
    write_program(*plan_programs(runner, model, None, True)["controller"], overwrite=True)
    assert path.read_bytes() == source.encode()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a_controller.py", "a_node.py"])
def test_an_edited_program_is_kept_and_no_model_is_put_beside_it(cli, name):
    Path(name).write_text("# mine")
    code, output = cli("export", "humanoid", "--out", "a.onnx")
    assert (code, "--overwrite" in output, Path("a.onnx").exists()) == (2, True, False)
    assert Path(name).read_text() == "# mine"
