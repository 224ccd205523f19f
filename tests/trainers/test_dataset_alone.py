"""ACT and Diffusion Policy on a dataset, with no env."""

import json
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from simgym import UserError, load_policy
from simgym.datasets import Dataset
from simgym.serving.server import PolicyServer
from simgym.trainers.imitation.held_out import choose_held_out
from simgym.training import Training
from tests.conftest import ROOT
from tests.demonstrations import OPENPI, episode, write_robomimic, write_v2
from tests.helpers import assert_resumes_as_if_left_alone
from tests.trainers.test_router import curve

SMALL = ["trainer.rollout_steps=16", "trainer.batch_size=32", "trainer.max_steps=64"]
SMALL += ["policy.channels=[4]", "policy.blocks=0", "policy.width=32", "policy.horizon=6"]
SIZES = {
    "act": ["policy.feedforward=32", "policy.encoder_layers=0", "policy.latent=2"],
    "diffusion-policy": ["policy.unet=[16]", "policy.key_points=2"],
}


def train(name, *changes):
    return "train", name, "trainer.dataset=data", *SMALL, *SIZES[name], *changes


def observation(step):
    values = {name: column[step] for name, column in episode(0).items()}
    return {"proprio": values["state"], "front": values["video"], "wrist": values["image"]}


@pytest.mark.slow
@pytest.mark.parametrize("name", SIZES)
def test_it_beats_holding_still_and_its_export_answers_in_the_datasets_units(cli, name):
    write_v2("data")
    changes = "trainer.max_steps=2500", "trainer.eval_steps=1300", "trainer.learning_rate=0.01"
    code, printed = cli(*train(name, *changes, "policy.image_size=16"), "--out", "run")
    assert (code, "Warning" in printed) == (0, False), printed
    errors = json.loads(Path("run/eval.json").read_text())["validation"]
    assert errors["action_error"] < 0.5 * errors["hold_still_error"]
    assert curve("run", "validation/action_error")[-1] == pytest.approx(errors["action_error"])
    assert Path("run/validation.png").stat().st_size
    assert cli("export", "run/checkpoints/best", "--out", "policy.onnx")[0] == 0
    Path("data").rename("gone")
    own, exported = load_policy("run/checkpoints/best"), load_policy("policy.onnx")
    assert (exported.env_id, exported.control_dt) == (None, pytest.approx(1 / 30))
    for step in range(12):
        action = exported.act(observation(step))
        np.testing.assert_allclose(action, own.act(observation(step)), atol=0.01)
        np.testing.assert_allclose(action, episode(0)["action"][step], atol=15)
        assert action[-1] == -50
    assert exported.decisions == 2


@pytest.mark.slow
def test_it_resumes_as_if_left_alone(cli):
    write_v2("data")
    assert_resumes_as_if_left_alone(cli, train("act", "trainer.max_steps=192"), 100, 192)


@pytest.mark.slow
def test_it_is_served_and_takes_its_instruction_as_text(cli):
    write_v2("data", tasks=("Wave left.", "wave to the right"))
    assert cli(*train("act", "policy.inputs=[proprio, instruction]"), "--out", "run")[0] == 0
    own, state = load_policy("run"), episode(0)["state"][0]
    assert own.policy.senses.words.num_embeddings == 6
    obs = {"proprio": state, "instruction": np.array([5, 1, 0, 0])}
    action = own.act(obs | {"instruction": "wave LEFT"})
    own.reset()
    assert not np.array_equal(own.act(obs | {"instruction": "wave right"}), action)
    with closing(PolicyServer.of("run", port=0)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        np.testing.assert_array_equal(load_policy(server.address).act(obs), action)


@pytest.mark.slow
def test_others_names_need_no_renaming_and_runs_compare(cli):
    write_v2("data", "v2.0", OPENPI)
    write_robomimic("lift.hdf5")
    parts = {
        "data": {"proprio", "image", "wrist_image"},
        "lift.hdf5": {"robot0_eef_pos", "agentview_image"},
    }
    for place, names in parts.items():
        code, printed = cli(*train("act", f"trainer.dataset={place}"), "--out", f"runs/{place}")
        assert code == 0, printed
        assert load_policy(f"runs/{place}").observation_space.keys() == names
    code, printed = cli("compare", "runs", "--out", "report")
    assert (code, "hold_still_error" in printed) == (0, True), printed


@pytest.mark.slow
def test_a_dataset_that_lerobot_wrote_trains_and_exports(cli):
    recorded = Dataset(place := ROOT / "tests/data/lerobot-0.7.1")[0]
    code, printed = cli(*train("diffusion-policy", f"trainer.dataset={place}"), "--out", "run")
    assert code == 0, printed
    assert cli("export", "run", "--out", "policy.onnx")[0] == 0
    obs = {name: part[0] for name, part in recorded.observation.items()}
    with pytest.raises(UserError, match="Give it as the task's text"):
        load_policy("policy.onnx").act(obs)
    obs["instruction"] = recorded.instruction[0]
    action = load_policy("policy.onnx").act(obs)
    np.testing.assert_allclose(action, load_policy("run").act(obs), atol=1e-3)
    assert action.shape == recorded.action[0].shape


@pytest.mark.slow
def test_a_lost_video_matters_only_to_a_policy_that_reads_it(cli):
    next(write_v2("data").rglob("episode_000002.mp4")).unlink()
    code, printed = cli(*train("act"), "--out", "run")
    assert (code, "episode_000002.mp4 is missing" in printed) == (2, True), printed
    assert not Path("run").exists()
    assert cli(*train("act", "policy.inputs=[proprio, wrist]"), "--out", "run")[0] == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("trainer.dataset=null", "Give trainer.dataset"),
        ("env.obs=state", "env.obs needs an env"),
        ("trainer.stop_at_success=1", "stop_at_success needs an env"),
        ("policy.inputs=[frnt]", "Did you mean 'front'"),
        ("trainer.rename={action: null}", "no column 'action'"),
        ("trainer.name=ppo", "trainer.dataset"),
    ],
)
def test_mistakes_are_named(cli, change, message):
    write_v2("data")
    code, printed = cli(*train("act", change))
    assert (code, message in " ".join(printed.split())) == (2, True), printed


@pytest.mark.parametrize(
    ("episodes", "share", "count"),
    [(1, 0.1, 0), (3, 0.1, 1), (3, 0.99, 2), (50, 0.1, 5), (9, 0, 0)],
)
def test_some_episodes_are_held_out_and_some_are_not(episodes, share, count):
    assert choose_held_out(episodes, share).sum() == count


@pytest.mark.parametrize(
    ("minutes", "seconds", "planned"), [(None, 30, 1000), (9, 30, 1000), (1, 30, 250), (1, 70, 100)]
)
def test_the_schedules_end_with_the_budget_that_ends_first(minutes, seconds, planned):
    """A set-up of 10 s is no part of the pace."""
    settings = SimpleNamespace(max_steps=1000, max_minutes=minutes)
    run = SimpleNamespace(settings=settings, steps=100, _budget_seconds=seconds, _set_up_seconds=10)
    assert Training.planned_steps.fget(run) == planned


@pytest.mark.slow
def test_thinkact_learns_another_robots_actions_in_their_units(cli):
    write_v2("data")
    changes = [*SMALL[:2], "trainer.max_steps=1500", "policy.name=thinkact", "policy.act_width=32"]
    code, printed = cli("train", "act", "trainer.dataset=data", *changes, "--out", "run")
    assert (code, "policy.think is false" in printed) == (0, True), printed
    errors = json.loads(Path("run/eval.json").read_text())["validation"]
    assert errors["action_error"] < errors["hold_still_error"]
    assert load_policy("run").act(observation(0))[-1] == -50
