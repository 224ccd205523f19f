import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

from simgym.errors import UserError
from simgym.runs.checkpoint import Checkpoint
from simgym.sweeps import schedule, watchdog
from simgym.sweeps.grid import folder_name, plan_runs, split_values
from simgym.sweeps.hparams import columns
from simgym.sweeps.worker import work
from tests.helpers import files_in, toy_experiment
from tests.released import DATA, unpack


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1e-3, 3e-4", ["1e-3", "3e-4"]),
        ("[64,64],[128]", ["[64,64]", "[128]"]),
        ("{push: 0.5, mass: [1,2]},{}", ["{push: 0.5, mass: [1,2]}", "{}"]),
        (r"a\,b.bvh,C:\walk.bvh", ["a,b.bvh", r"C:\walk.bvh"]),
    ],
)
def test_values_split_at_the_outer_commas(text, values):
    assert split_values(text) == values


@given(st.text(), st.text())
def test_folder_names_are_safe_and_distinct(first, second):
    one, other = (folder_name({"env.motions": text}) for text in (first, second))
    assert (one.lower() == other.lower()) == (first == second)
    assert len(Path(one).parts) == 1
    assert len(one.encode()) < 120


@pytest.mark.parametrize(
    ("grid", "seeds", "message"),
    [
        (["trainer.clip=0.1,"], None, "key=a,b,c"),
        (["seed=0,1"], None, "--seeds"),
        (["trainer.clip=0.1", "trainer.clip=0.2"], None, "twice"),
        (["trainer.clpi=0.1,0.2"], None, "Did you mean 'trainer.clip'"),
        ([], "0,-1", "whole numbers"),
        ([f"trainer.k{n}=0,1,2,3,4,5,6,7,8,9" for n in range(9)], None, "over the limit"),
    ],
)
def test_a_bad_grid_is_refused(grid, seeds, message):
    with pytest.raises(UserError, match=message):
        plan_runs(str(toy_experiment()), grid, seeds)


def test_a_column_of_hparams_has_one_type():
    grid = ["trainer.target_kl=0.01,null", "trainer.clip=0.1,0.2", "trainer.epochs=2"]
    rows = columns(plan_runs(str(toy_experiment()), grid, "3,4"))
    assert len(rows) == 8
    assert rows["target_kl=0.01_clip=0.2/seed-4"] == {
        "trainer.target_kl": "0.01",
        "trainer.clip": 0.2,
        "seed": 4,
    }


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def statuses():
    runs = json.loads(Path("out/sweep.json").read_text())["runs"]
    return {name: run["status"] for name, run in runs.items()}


WINDOWS = """
import io, os, signal, sys, threading

def kill(pid, number, real=os.kill):
    real(pid, number and signal.SIGKILL)

def read(descriptor, size, real=os.read):
    if descriptor == 0 and threading.current_thread() is not threading.main_thread():
        os._exit(3)
    return real(descriptor, size)

os.kill, os.read = kill, read
"""
"""A stand-in. There `os.kill` leaves no time to save, and a read of standard input that waits on
another thread stops imports."""


@pytest.mark.slow
def test_a_sweep_survives_a_kill_and_a_failure_and_skips_what_is_finished(cli, monkeypatch):
    experiment = toy_experiment(max_steps=10**9, video=False, eval_episodes=4)
    command = ["sweep", experiment, "--out", "out", "env.poison=null,reward,wrong"]
    Path("windows").mkdir()
    Path("windows/sitecustomize.py").write_text(WINDOWS)
    environ = os.environ | {"PYTHONPATH": os.pathsep.join(["windows", os.environ["PYTHONPATH"]])}
    one_job = [sys.executable, "-m", "simgym", *command, "--jobs", "1"]
    with subprocess.Popen(one_job, env=environ) as process:
        wait_for(lambda: list(Path("out/poison=null").glob("*/events*")) or process.poll())
        process.kill()
        wait_for(lambda: "Stopped at step" in Path("out/poison=null/seed-0.log").read_text())
    assert statuses()["poison=null/seed-0"] == "unfinished"
    steps = Checkpoint.find(Path("out/poison=null/seed-0")).description.steps
    budget = f"trainer.max_steps={steps + 128}"

    code, printed = cli(*command, budget, "--jobs", "2")
    assert code == 1
    assert list(statuses().values()) == ["finished", "failed", "failed"]
    assert "2 of 3 runs failed" in printed
    report = Path("out/report/comparison.md").read_text()
    assert "poison=reward/seed-0 failed. NaN or infinity in the reward" in report
    assert "poison=wrong/seed-0 failed" in report
    assert Path("out/report/curves.png").exists()

    events = EventAccumulator("out/poison=null/seed-0").Reload()
    content = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    row = metadata.parse_session_start_info_plugin_data(content).hparams
    assert row["env.poison"].string_value == "null"

    monkeypatch.setattr("simgym.comparison.draw_curves", lambda *_: [])
    before = files_in("out/poison=null")
    assert cli(*command[:-1], "env.poison=null,wrong", budget)[0] == 1
    assert files_in("out/poison=null") == before
    code, printed = cli(*command, budget, "trainer.clip=0.1")
    assert code == 2
    assert "other values of trainer.clip" in printed
    assert cli(*command, "trainer.max_steps=1")[0] == 2
    assert statuses()["poison=null/seed-0"] == "finished"


def test_a_sweep_that_lets_go_stops_its_runs_with_no_signal(monkeypatch):
    monkeypatch.setattr(os, "kill", lambda _, number: number and pytest.fail("It sent a signal."))
    before, stops = signal.getsignal(signal.SIGTERM), []
    try:
        with watchdog.held(Path()):
            watchdog.follow(Path(), os.getpid())
            signal.signal(signal.SIGTERM, lambda number, _: stops.append(number))
            time.sleep(0.15)
            assert not stops
        wait_for(lambda: stops)
    finally:
        signal.signal(signal.SIGTERM, before)


@pytest.fixture
def inline(monkeypatch):
    """Runs train in this process, which has its imports done. `before` is called first."""

    class Process(io.BytesIO):
        returncode = 0

        def __init__(self, command, stdout, **_):
            self.stdin, self.log = self, Path(stdout.name)

        def poll(self):
            return self.returncode

        def __exit__(self, *_):
            hooks.before()
            monkeypatch.setattr(sys, "stdin", io.StringIO(self.getvalue().decode()))
            try:
                work()
            except UserError as error:
                self.returncode = 2
                self.log.write_text(f"Error: {error}")

    hooks = SimpleNamespace(before=lambda: None)
    monkeypatch.setattr(schedule, "subprocess", SimpleNamespace(Popen=Process, PIPE=None))
    monkeypatch.setattr(watchdog, "follow", lambda *_: None)
    monkeypatch.setattr("simgym.cli.training.compare", lambda *_, **__: None)
    return hooks


@pytest.mark.parametrize(("minutes", "jobs"), [(None, 4), (5, 2)])
def test_a_run_with_a_time_budget_gets_two_cores(cli, monkeypatch, minutes, jobs):
    monkeypatch.setenv("SIMGYM_THREADS", "4")
    monkeypatch.setattr(schedule, "_work_through", lambda *_: None)
    printed = cli("sweep", toy_experiment(max_minutes=minutes), "--seeds=0,1,2,3", "--out=out")[1]
    assert f"{jobs} train at a time" in printed


def reverse(path):
    clip = dict(np.load(path))
    np.savez(path, **clip | {"qpos": clip["qpos"][::-1]})


HUMANOID_SWEEP = [
    "sweep",
    "humanoid-quick",
    "--out",
    "out",
    "policy.hidden=4",
    "trainer.video=false",
]
HUMANOID_SWEEP += ["trainer={num_envs: 2, max_steps: 32, critic_hidden: 4, eval_episodes: 1}"]


@pytest.mark.slow
def test_a_sweep_knows_its_files_by_content(cli, inline):
    shutil.copy(DATA / "motion-format-1.npz", "m.npz")
    assert cli(*HUMANOID_SWEEP, "env.motions=m.npz")[0] == 0
    shutil.copy("m.npz", "moved.npz")
    reverse("m.npz")
    before = files_in("out")
    for more in ("--seeds=0,1", "--seeds=1", "trainer.clip=0.1,0.2"):
        code, printed = cli(*HUMANOID_SWEEP, "env.motions=m.npz", more)
        assert (code, "m.npz has changed" in printed) == (2, True), printed
    assert files_in("out") == before
    code, printed = cli(*HUMANOID_SWEEP, "env.motions=moved.npz", "--seeds=0,1")
    assert (code, "1 of 2 runs are finished" in printed) == (0, True), printed


@pytest.mark.slow
def test_a_file_that_changes_during_a_sweep_fails_the_runs_that_would_read_it(cli, inline):
    for name in ("a.npz", "b.npz"):
        shutil.copy(DATA / "motion-format-1.npz", name)
    command = [*HUMANOID_SWEEP, "env.motions=a.npz,b.npz"]
    inline.before = lambda: Path("out/motions=a.npz/seed-0").exists() and reverse("b.npz")
    code, printed = cli(*command)
    assert (code, "b.npz has changed" in printed) == (1, True), printed
    inline.before = lambda: None
    assert cli(*command)[0] == 0
    reverse("b.npz")
    assert "b.npz has changed" in cli(*command, "--seeds=1")[1]


def test_a_sweeps_folder_runs_none_of_its_own_code_unless_trusted(cli, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    config = unpack("sweep").rename("sent") / "clip=0.1/seed-0/config.yaml"
    shutil.copy(config, "toy.yaml")
    Path("sent/net.py").write_text("import os; os.mkdir('marker')")
    config.write_text(config.read_text().replace("name: ppo", "name: sent.net:Net"))
    command = ["sweep", "toy.yaml", "trainer.clip=0.1,0.3", "--out", "sent"]
    code, printed = cli(*command)
    assert (code, "sent.net:Net" in printed, "--trust" in printed) == (2, True, True), printed
    assert "other values of trainer.name" in cli(*command, "--trust")[1]
    assert not Path("marker").exists()


def test_a_folder_that_holds_other_files_is_refused(cli):
    code, printed = cli("sweep", toy_experiment(), "--out", ".")
    assert code == 2
    assert "holds no sweep" in printed
