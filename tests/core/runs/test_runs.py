"""Runs that survive kills, rivals and full disks."""

import errno
import json
import os
import shutil
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

from simgym import load_policy
from simgym.evaluation.evaluator import Evaluator
from simgym.runs.checkpoint import Checkpoint, list_checkpoints
from simgym.training.trainer import clip_gradients
from tests.helpers import assert_same, files_in, simgym_process, toy_experiment


def steps_in(folder):
    found = list_checkpoints(Path(folder, "checkpoints"))
    return int(found[-1].name.removeprefix("step-")) if found else 0


def weights(source):
    return dict(load_policy(source).policy.state_dict())


@contextmanager
def training(*arguments, until, number=signal.SIGKILL):
    """Train in `run` in a new process. The block runs once it has saved `until` steps."""
    with simgym_process("train", *arguments, "--out", "run") as process:
        while steps_in("run") < until:
            assert process.is_alive()
            time.sleep(0.005)
        yield
        os.kill(process.pid, number)


@pytest.mark.slow
def test_a_run_killed_twice_ends_with_the_weights_of_one_left_alone(cli):
    teacher = ["humanoid-teacher", "policy.hidden=[16]", "trainer.critic_hidden=[16]"]
    teacher += ["trainer.num_envs=8", "trainer.eval_episodes=1", "trainer.video=false"]
    teacher += ["trainer.eval_steps=512", "env.motions=walk", "env.curriculum.steps=1500"]
    teacher += ["env.variations=2"]
    with training(*teacher, "trainer.checkpoint_seconds=1e-6", until=300):
        pass
    with training(
        *teacher, "trainer.checkpoint_seconds=0.1", "--resume", until=steps_in("run") + 600
    ):
        pass
    limit = f"trainer.max_steps={steps_in('run') + 512}"
    assert cli("train", *teacher, limit, "--out", "run", "--resume")[0] == 0
    assert cli("train", *teacher, limit, "--out", "alone")[0] == 0
    assert_same(weights("run"), weights("alone"))
    assert_same(weights("run/checkpoints/best"), weights("alone/checkpoints/best"))
    assert_same(*(Checkpoint.find(Path(name)).trainer_state() for name in ("run", "alone")))


@pytest.mark.slow
def test_a_second_process_is_refused_and_sigterm_saves(cli):
    path = toy_experiment(max_steps=10**9, checkpoint_seconds=2)
    with training(path, until=1, number=signal.SIGTERM):
        saved = steps_in("run")
        for flags in ([], ["--resume"]):
            code, output = cli("train", path, "--out", "run", *flags)
            assert (code, "another process is training" in output) == (2, True)
    assert steps_in("run") > saved
    assert (
        cli("train", path, "--out", "run", "--resume", f"trainer.max_steps={steps_in('run')}")[0]
        == 0
    )


@pytest.mark.slow
def test_the_best_and_the_last_checkpoint_are_kept(cli, monkeypatch):
    rates, score = iter([0.2, 0.9, 0.5, 0.95, 0.6, 0.7, 0.3, 0.3, 0.1]), Evaluator.score
    monkeypatch.setattr(
        Evaluator, "score", lambda *a, **k: score(*a, **k) | {"success_rate": next(rates)}
    )
    path = toy_experiment(max_steps=512, eval_steps=128, checkpoint_seconds=1e-6)
    assert cli("train", path, "--out", "run")[0] == 0  # 0.95 is on the reported seeds
    assert cli("train", path, "--out", "run", "--resume", "trainer.max_steps=768")[0] == 0
    kept = sorted(path.parent.as_posix() for path in Path("run").rglob("policy.json"))
    assert kept == ["run/checkpoints/best/step-000000000256", "run/checkpoints/step-000000000768"]
    assert json.loads(Path(kept[0], "scores.json").read_text())["success_rate"] == 0.9
    assert cli("train", toy_experiment(max_steps=256), "--out", "short")[0] == 0
    assert_same(weights("run/checkpoints/best"), weights("short"))


@pytest.mark.slow
def test_training_can_stop_at_a_success_rate(cli, monkeypatch):
    rates, score = iter([0.2, 0.9, 0.9]), Evaluator.score
    monkeypatch.setattr(
        Evaluator, "score", lambda *a, **k: score(*a, **k) | {"success_rate": next(rates)}
    )
    path = toy_experiment(max_steps=10**6, eval_steps=128, stop_at_success=0.9)
    assert cli("train", path, "--out", "run")[0] == 0
    assert steps_in("run") == 256


@pytest.mark.slow
def test_init_from_starts_at_another_policys_weights(cli):
    assert cli("train", toy_experiment(), "--out", "first")[0] == 0
    path = toy_experiment(init_from="first", learning_rate=1e-12, target_kl=None)
    assert cli("train", path, "--out", "second", "--seed", 1)[0] == 0
    name = "network.0.weight"
    torch.testing.assert_close(weights("second")[name], weights("first")[name])
    for change, message in [
        ("policy.hidden=[8]", "has shape"),
        ("policy.inputs=[offset,privileged]", "trained to read"),
        ("trainer.init_from=nowhere", "no checkpoint"),
    ]:
        code, output = cli("train", path, "--out", "third", change)
        assert (code, "trainer.init_from" in output, message in output) == (2, True, True)
    Path("first").rename("gone")
    assert cli("train", "second/config.yaml", "--resume", "trainer.max_steps=512")[0] == 0


@pytest.mark.slow
def test_resuming_never_loses_weights_or_understates_their_training(cli):
    assert cli("train", toy_experiment(max_steps=200), "--out", "run")[0] == 0
    resume = ["train", "run/config.yaml", "--resume"]

    def refusal(*overrides):
        before = files_in("run")
        code, output = cli(*resume, *overrides)
        assert (code, files_in("run")) == (2, before)
        return output

    assert "256 or more" in refusal("trainer.max_steps=128")
    assert "max_minutes" in refusal("trainer.max_minutes=1e-9")
    assert cli(*resume)[0] == 0  # its last update overshot its own budget
    shutil.rmtree(list_checkpoints(Path("run/checkpoints"))[0])
    Path("run/eval.json").unlink()
    assert "trainer.init_from=" in refusal()


def test_a_users_own_config_is_no_run(cli):
    Path("project").mkdir()
    Path("project/config.yaml").write_text("# Mine.\n" + toy_experiment().read_text())
    for other in ("config.yaml", "eval.json", "events.out.tfevents.1"):
        Path("project", other).touch()
        before = files_in("project")
        code, output = cli("train", "project/config.yaml", "--resume")
        assert (code, "No run to resume" in output, files_in("project")) == (2, True, before)


@pytest.mark.slow
def test_one_command_starts_a_run_or_goes_on_whatever_a_kill_left(cli):
    command = ["train", toy_experiment(), "--out", "run", "--resume"]
    Path("run").mkdir()
    Path("run/.partial-0.yaml").touch()
    assert cli(*command)[0] == 0
    assert not list(Path("run").glob(".partial-*"))
    first = weights("run")
    # As if it had been killed while it wrote its first checkpoint.
    shutil.rmtree("run/checkpoints")
    Path("run/eval.json").unlink()
    Path("run/checkpoints/.partial-0").mkdir(parents=True)
    Path("run/checkpoints/.partial-1.json").touch()
    assert cli(*command)[0] == 0
    assert_same(weights("run"), first)
    code, output = cli(*command, "trainer.max_steps=384")
    assert (code, "from step 256" in output, steps_in("run")) == (0, True, 384)


@pytest.mark.slow
@pytest.mark.parametrize("fails_in", ["pathlib.Path.write_bytes", "os.fsync"])
def test_a_full_disk_leaves_the_last_checkpoint_whole(cli, monkeypatch, fails_in):
    assert cli("train", toy_experiment(), "--out", "run")[0] == 0
    before = files_in("run/checkpoints")

    def full(*_):
        if any(Path("run/checkpoints").glob(".partial-*/policy.json")):
            raise OSError(errno.ENOSPC, "No space left on device")

    resume = ["train", "run/config.yaml", "--resume", "trainer.max_steps=512"]
    with monkeypatch.context() as patch:
        patch.setattr(fails_in, full)
        code, output = cli(*resume)
    assert (code, "Free some space" in output) == (2, True)
    assert files_in("run/checkpoints") == before
    assert cli(*resume)[0] == 0
    assert steps_in("run") == 512


@pytest.mark.parametrize("max_norm", [0.5, 100])
def test_gradients_are_clipped_as_torch_clips_them(max_norm):
    ours, theirs = ([torch.zeros(3, n, requires_grad=True) for n in (1, 2, 4)] for _ in "ab")
    for one, other in zip(ours[1:], theirs[1:], strict=True):
        one.grad, other.grad = (torch.arange(1.0 * one.numel()).view(-1, 3).T for _ in "ab")
    norm = torch.nn.utils.clip_grad_norm_(theirs, max_norm)
    assert clip_gradients(ours, max_norm) == pytest.approx(float(norm))
    torch.testing.assert_close([p.grad for p in ours], [p.grad for p in theirs])
