import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

from simgym.errors import UserError
from simgym.sweeps.grid import folder_name, plan_runs, split_values
from simgym.sweeps.hparams import columns
from tests.helpers import files_in, toy_experiment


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


def statuses():
    runs = json.loads(Path("out/sweep.json").read_text())["runs"]
    return {name: run["status"] for name, run in runs.items()}


def test_a_sweep_survives_a_kill_and_a_failure_and_skips_what_is_finished(cli):
    experiment = toy_experiment(max_steps=10**9, video=False, eval_episodes=4)
    command = ["sweep", experiment, "--out", "out", "--jobs", "2", "env.poison=null,reward,wrong"]
    with subprocess.Popen([sys.executable, "-m", "simgym", *command]) as process:
        deadline = time.monotonic() + 120
        while not list(Path("out/poison=null").glob("*/events*")) and time.monotonic() < deadline:
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    assert statuses()["poison=null/seed-0"] == "unfinished"

    code, printed = cli(*command, "trainer.max_steps=512")
    assert code == 1
    assert list(statuses().values()) == ["finished", "failed", "failed"]
    assert "2 of 3 runs failed" in printed
    assert "Stopped at step" in Path("out/poison=null/seed-0.log").read_text()
    report = Path("out/report/comparison.md").read_text()
    assert "poison=reward/seed-0 failed. NaN or infinity in the reward" in report
    assert "poison=wrong/seed-0 failed" in report
    assert Path("out/report/curves.png").exists()

    events = EventAccumulator("out/poison=null/seed-0").Reload()
    content = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    row = metadata.parse_session_start_info_plugin_data(content).hparams
    assert row["env.poison"].string_value == "null"

    before = files_in("out/poison=null")
    assert cli(*command[:-1], "env.poison=null,wrong", "trainer.max_steps=512")[0] == 1
    assert files_in("out/poison=null") == before
    code, printed = cli(*command, "trainer.max_steps=512", "trainer.clip=0.1")
    assert code == 2
    assert "other values of trainer.clip" in printed


def test_a_folder_that_holds_other_things_is_refused(cli):
    code, printed = cli("sweep", toy_experiment(), "--out", ".")
    assert code == 2
    assert "holds no sweep" in printed
