import json
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import onnxruntime as ort
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from simgym import NonFiniteError, UserError, load_policy
from simgym.export.builder import quantise
from simgym.export.runtime import OnnxPolicy
from simgym.export.writer import export_policy, to_onnx
from simgym.utils.arrays import take
from tests.conftest import HUMANOID, ROOT
from tests.helpers import run_python, toy_experiment
from tests.trackers import in_one_pass, play, stream, tracker

KINDS = {"gathered": {"layers": 2}, "branched": {"experts": 7, "expert_hidden": 704}}


@cache
def exported(kind, int8=False):
    return to_onnx(tracker(**KINDS[kind]), int8)


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "humanoid.onnx"
    export_policy(load_policy("humanoid"), path, int8=True)
    return path


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_an_export_equals_one_pass_in_torch_over_several_wraps(kind):
    onnx.checker.check_model(onnx.load_from_string(exported(kind)))
    runner, observations = OnnxPolicy(exported(kind)).runner(), stream(3, 200)
    wanted = in_one_pass(tracker(**KINDS[kind]), observations)
    np.testing.assert_allclose(play(runner, observations), wanted, atol=1e-4)
    np.testing.assert_allclose(play(runner, take(observations, [1])), wanted[1:2], atol=1e-4)
    again = play(runner, observations, {70: [True, False, False]})
    np.testing.assert_allclose(again[1:], wanted[1:], atol=1e-4)
    fresh = play(runner, take(observations, np.s_[:1, 70:]))
    np.testing.assert_allclose(again[:1, 70:], fresh, atol=1e-5)


@pytest.mark.slow
def test_an_export_is_as_exact_after_two_million_steps():
    policy, observations = OnnxPolicy(exported("gathered")), stream(1, 300)
    policy.reset(np.ones(1, bool))
    policy.state["steps"][:] = 2_000_000
    steps = [policy.decide(take(observations, np.s_[:, t]), np.zeros(1)) for t in range(300)]
    wanted = in_one_pass(tracker(**KINDS["gathered"]), observations)
    np.testing.assert_allclose(np.concatenate(steps, 1)[:, 128:], wanted[:, 128:], atol=1e-4)
    assert policy.state["steps"] == 2_000_300


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_int8_is_close_routes_alike_and_keeps_rows_apart(kind):
    exact, small = (OnnxPolicy(exported(kind, int8)).runner() for int8 in (False, True))
    observations = stream(3, 70)
    actions = play(small, observations)
    assert 0 < np.abs(actions - play(exact, observations)).max() < 0.05
    np.testing.assert_array_equal(small.policy.state["routing"], exact.policy.state["routing"])
    assert small.policy.state["keys_0"].dtype == np.float32
    assert len(exported(kind, True)) < 0.7 * len(exported(kind))
    observations["proprio"][1:] *= 8
    np.testing.assert_allclose(play(small, observations)[0], actions[0], atol=1e-5)


@pytest.mark.slow
def test_only_chosen_experts_are_read_and_all_can_be():
    runner, observations = tracker(**KINDS["branched"]), stream(2, 5)
    runner.policy.router.output.bias.data[3] = -1e3
    runner.policy.layers[0].experts[3].up.data.fill_(torch.nan)
    assert np.isfinite(play(OnnxPolicy(to_onnx(runner)).runner(), observations)).all()
    everyone = tracker(**KINDS["branched"], active=7)
    actions = play(OnnxPolicy(to_onnx(everyone)).runner(), observations)
    np.testing.assert_allclose(actions, in_one_pass(everyone, observations), atol=1e-4)


@given(arrays(np.float32, (2, 5, 3), elements=st.floats(-100, 100, width=32)))
def test_each_channel_is_rounded_on_its_own_scale(weights):
    whole, scales = quantise(weights)
    assert (whole.dtype, scales.shape) == (np.int8, (2, 3))
    largest = np.abs(weights).max(1, keepdims=True)
    assert (np.abs(whole * scales[:, None] - weights) <= largest / 253 + 1e-19).all()


@pytest.mark.slow
def test_the_metadata_is_enough_to_drive_the_robot_without_simgym(shipped, robot):
    session = ort.InferenceSession(shipped)
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert (about["joint_names"], about["kp"]) == (robot.joint_names, robot.kp.tolist())
    assert str(ROOT).encode() not in shipped.read_bytes()
    env = gym.make(HUMANOID, **about["env_kwargs"])
    obs, _ = env.reset(seed=0, options={"clip": 0, "frame": 0})
    for part, fields in about["observation_layout"].items():
        repeats = len(about["future_frames"]) if part == "reference" else 1
        assert repeats * sum(size for _, size in fields) == len(obs[part])

    inputs = {value.name: value for value in session.get_inputs()}
    assert "privileged" not in inputs
    state = {
        name: np.zeros((1, *inputs[name].shape[1:]), np.int64 if name == "steps" else np.float32)
        for name in about["state"]
    }
    ours, done = load_policy(shipped), False
    while not done:
        seen = {name: obs[name][None] for name in inputs if name in obs}
        action, *rest = session.run(["action", *(f"next_{name}" for name in state)], seen | state)
        state = dict(zip(state, rest, strict=True))
        np.testing.assert_allclose(ours.act(obs), action[0, 0], atol=1e-5)
        ahead = about["future_frames"]
        aimed = obs["reference"].reshape(len(ahead), -1)[ahead.index(about["lead_frames"])]
        target = aimed[:29] + about["default_pose"] + action[0, 0] * about["action_radians"]
        obs, _, terminated, truncated, info = env.step(action[0, 0])
        np.testing.assert_allclose(env.unwrapped.physics.ctrl[0], target, atol=1e-5)
        done = terminated or truncated
    assert info["is_success"]


@pytest.mark.slow
def test_an_exported_file_is_a_policy_that_needs_no_torch(shipped, cli):
    assert cli("eval", shipped, "env.motions=march", "--episodes", 4, "--json", "out.json")[0] == 0
    assert json.loads(Path("out.json").read_text())["success_rate"] == 1
    script = (
        f"import sys, simgym; simgym.load_policy({str(shipped)!r}); print('torch' in sys.modules)"
    )
    assert run_python("-c", script).strip() == "False"
    code, printed = cli("eval", shipped, "env.action_scale=0.3")
    assert (code, "action_scale=1" in printed) == (2, True)
    policy = load_policy(shipped)
    obs = gym.make(HUMANOID, **policy.env_kwargs).reset()[0]
    with pytest.raises(NonFiniteError, match="observation"):
        policy.act(obs | {"proprio": obs["proprio"] + np.inf})
    with pytest.raises(UserError, match="simgym export"):
        load_policy(shipped, active=3)


@pytest.mark.slow
def test_mlp_policies_export_too(cli):
    assert cli("train", toy_experiment(), "--out", "run")[0] == 0
    Path("new").mkdir()
    Path("new/mine.onnx").write_text("mine")
    Path("new/toy.onnx").symlink_to("mine.onnx")
    code, output = cli("export", "run", "--out", "new/toy.onnx")
    assert (code, "--overwrite" in output, Path("new/mine.onnx").read_text()) == (2, True, "mine")
    assert cli("export", "run", "--out", "new/toy.onnx", "--overwrite")[0] == 0
    assert Path("new/toy.onnx").is_symlink()
    pairs = {"run": load_policy("new/toy.onnx")}
    pairs["humanoid-teacher"] = load_policy("humanoid-teacher", runtime="onnx")
    for source, policy in pairs.items():
        obs = gym.make_vec(policy.env_id, 5, **policy.env_kwargs).reset(seed=0)[0]
        assert isinstance(policy.policy, OnnxPolicy)
        np.testing.assert_allclose(policy.act(obs), load_policy(source).act(obs), atol=1e-5)


@pytest.mark.slow
def elapsed(env):
    return env.episode_steps[:, None] * np.array([1.0, -2.0])


@pytest.mark.slow
def test_a_users_observation_part_is_an_input_of_the_export(cli):
    term = f"env.observations.elapsed={{func: '{__name__}:elapsed'}}"
    assert cli("train", toy_experiment(), term, "--out", "run")[0] == 0
    assert cli("export", "run", "--out", "own.onnx")[0] == 0
    policy = load_policy("own.onnx")
    obs = gym.make_vec(policy.env_id, 3, **policy.env_kwargs).reset(seed=0)[0]
    later = obs | {"elapsed": obs["elapsed"] + [5, -10]}
    np.testing.assert_allclose(policy.act(later), load_policy("run").act(later), atol=1e-6)
    assert np.abs(policy.act(later) - policy.act(obs)).max() > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": "3"}, "version 3 is unknown"),
        ({"format_version": "2", "controller": '"os:system"'}, "Unknown controller"),
        ({"simgym_version": None}, "not written by `simgym export`"),
        ({"state": "["}, "damaged metadata"),
        ({"action_space": "{}"}, "damaged metadata"),
        ({"control_dt": None}, "control_dt"),
    ],
)
def test_other_metadata_is_refused_by_name(change, cause):
    model = onnx.load_from_string(exported("gathered"))
    entries = {entry.key: entry.value for entry in model.metadata_props} | change
    onnx.helper.set_model_props(model, {key: value for key, value in entries.items() if value})
    onnx.save(model, "other.onnx")
    with pytest.raises(UserError, match=f"(?s)other.onnx.*{cause}"):
        load_policy("other.onnx")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["export", "random", "--out", "a.onnx"], "Cannot export 'random'"),
        (["export", "humanoid", "--out", "a.txt"], "must end in .onnx"),
        (["export", "humanoid", "--out", "a.onnx", "env.motions=run"], "only the policy's"),
        (["eval", "missing.onnx"], "missing.onnx: cannot read"),
        (["eval", "cut.onnx"], "cut.onnx: cut short"),
        (["eval", "random", "--env", HUMANOID, "--runtime", "onnx"], "runs checkpoints"),
        (["eval", "humanoid", "--runtime", "onxx"], "onnx"),
    ],
)
def test_mistakes_are_named(cli, arguments, cause):
    Path("cut.onnx").write_bytes(exported("gathered")[:5000])
    code, printed = cli(*arguments)
    assert (code, cause in printed) == (2, True), printed
    assert not Path("a.onnx").exists()
