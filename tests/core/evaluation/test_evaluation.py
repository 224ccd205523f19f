import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from simgym.envs.humanoid.motions.clip import save_clip
from simgym.evaluation import evaluator as evaluation
from simgym.utils.intervals import wilson_interval
from tests.conftest import HUMANOID
from tests.envs.driving.recordings import commonroad
from tests.helpers import toy_experiment
from tests.released import DATA
from tests.scored import ROOMS
from tests.toys import REACH


@pytest.fixture
def evaluate(cli):
    def run(*arguments):
        code, output = cli("eval", *arguments, "--json", "result.json", "--overwrite")
        assert code == 0, output
        return json.loads(Path("result.json").read_text())

    return run


@given(st.integers(1, 300).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_the_interval_matches_scipys(sample):
    successes, count = sample
    expected = binomtest(successes, count).proportion_ci(method="wilson")
    assert wilson_interval(successes / count, count) == pytest.approx(tuple(expected), abs=1e-6)


def test_known_policies_get_their_known_scores(evaluate):
    expert = evaluate("expert", "--env", REACH, "--episodes", 131)
    assert (expert["episodes"], expert["success_rate"], expert["mean_length"]) == (131, 1, 12)
    assert (
        0
        < expert["latency_ms"]["p50"]
        <= expert["latency_ms"]["p99"]
        <= expert["latency_ms"]["max"]
    )
    assert evaluate("tests.toys:Homing", "--env", REACH)["success_rate"] == 1
    assert evaluate("tests.toys:Homing", "--env", REACH, "policy.gain=-1")["success_rate"] == 0


def test_the_seed_decides_the_episodes(evaluate):
    first, again, other = (evaluate("random", "--env", REACH, "--seed", seed) for seed in (1, 1, 2))
    assert first["metrics"] == again["metrics"] != other["metrics"]


def test_an_env_without_success_gets_none(evaluate):
    result = evaluate("random", "--env", "Pendulum-v1", "--episodes", 2)
    assert (result["success_rate"], result["mean_length"]) == (None, 200)


def rooms(evaluate, *arguments, policy="expert"):
    return evaluate(policy, "--env", ROOMS, *arguments)


def test_every_case_counts_alike_however_many_episodes_there_are(evaluate):
    few, uneven = (rooms(evaluate, "--episodes", count) for count in (2, 8))
    assert [case["episodes"] for case in few["cases"]] == [1, 1, 1]
    assert "3 episodes are played, and not 2" in few["notes"][0]
    assert [case["episodes"] for case in uneven["cases"]] == [3, 3, 2]
    assert few["success_rate"] == uneven["success_rate"] == 2 / 3
    returns = [case["mean_return"] for case in uneven["cases"]]
    assert uneven["mean_return"] == pytest.approx(np.mean(returns))


def test_a_cases_episodes_follow_from_its_name(evaluate):
    first = rooms(evaluate, "env.rooms=[a,b]")["cases"]
    assert rooms(evaluate, "env.rooms=[b,c,a]")["cases"][::-2] == first
    assert first[0]["mean_return"] != first[1]["mean_return"]


@pytest.mark.parametrize(("setting", "size"), [("env.doors=2", 2), ("env.still=true", 1)])
def test_repeats_leave_the_interval_as_it_was(evaluate, setting, size):
    once, often = (rooms(evaluate, "env.rooms=[a]", setting, "--episodes", n) for n in (size, 7))
    assert often["success_ci95"] == once["success_ci95"] == list(wilson_interval(1 / size, size))
    assert often["episodes"] == 7


def test_one_episode_gives_no_interval_of_the_return(evaluate):
    assert rooms(evaluate, "env.rooms=[a]", "--episodes", 1)["return_ci95"] is None


def test_errors_of_finished_and_failed_episodes_are_apart(evaluate):
    result = rooms(evaluate)
    assert result["metrics"]["distance"] < 1e-6
    assert result["failed_metrics"] == result["cases"][2]["failed_metrics"]
    assert result["cases"][2]["metrics"] == {"distance": None}
    assert result["metric_episodes"] == {"distance": 8}


@pytest.mark.parametrize(
    ("names", "struck", "scored", "rate"),
    [("[a,b]", 2, 2, 1 / 2), ("[a,locked]", 2, 6, 1 / 6), ("[b]", 0, 0, None)],
)
def test_episodes_that_an_event_spared_are_no_survivals(evaluate, names, struck, scored, rate):
    result = rooms(evaluate, f"env.rooms={names}", "env.disturbances={tests.scored:Trap: 1}")
    counts = result["struck_episodes"], result["scored_episodes"], result["success_rate"]
    assert counts == (struck, scored, rate)


def test_a_wrapped_task_plays_its_cases_and_names_the_settings_that_it_lacks(evaluate):
    result = evaluate("tests.toys:Homing", "--env", "tests.scored:wrapped", "env.doors=2")
    assert [case["success_rate"] for case in result["cases"]] == [0.5, 0.5, 0]
    assert result["unapplied_settings"] == {"exam": False}
    assert "could not be applied" in result["notes"][0]
    assert "unapplied_settings" not in rooms(evaluate)


def test_equal_clips_count_once_and_share_a_batch(evaluate, robot, walk, monkeypatch):
    for name, first in (("a", 0), ("b", 50), ("copy", 0)):
        save_clip(replace(walk, qpos=walk.qpos[first:][:7]), robot, Path(f"clips/{name}.npz"))
    Path("clips/index.csv").write_text("name,seconds")
    waves, run_wave = [], evaluation._run_wave
    monkeypatch.setattr(evaluation, "_run_wave", lambda *a: waves.append(a) or run_wave(*a))
    result = evaluate("random", "--env", HUMANOID, "env.motions=[clips,clips]", "--episodes", 6)
    assert [(case["name"], case["episodes"]) for case in result["cases"]] == [("a", 3), ("b", 3)]
    assert result["success_ci95"] == list(wilson_interval(result["success_rate"], 2))
    assert {Path(one["name"]).name for one in result["left_out"]} >= {"index.csv", "copy"}
    assert len(waves) == 1
    digest = hashlib.sha256(Path("clips/a.npz").read_bytes()).hexdigest()
    assert result["inputs"]["env.motions"]["a.npz"] == digest


@pytest.mark.slow
def test_recordings_and_families_mix_without_diluting_each_other(evaluate):
    Path("logs").mkdir()
    commonroad("logs/road.xml"), commonroad("logs/same.xml")
    Path("logs/notes.json").write_text("{}")
    drive = ["expert", "--env", "simgym/Drive-v0", "env.obs=state"]
    alone = evaluate(*drive, "env.scenes=logs")
    mixed = evaluate(*drive, "env.scenes=[following,logs]", "--episodes", 1)
    assert (alone["episodes"], mixed["episodes"]) == (3, 4)
    assert mixed["metrics"]["log_ade"] == pytest.approx(alone["metrics"]["log_ade"])
    assert mixed["metric_episodes"] == {"log_ade": 3}
    assert [Path(one["name"]).name for one in alone["left_out"]] == ["notes.json", "same"]


def test_a_result_holds_the_policys_settings_and_runtime(evaluate):
    made = evaluate("tests.toys:Homing", "--env", REACH, "policy.gain=2", "--episodes", 1)
    assert (made["policy_settings"], made["runtime"]) == ({"gain": 2}, "python")
    trained = evaluate(DATA / "run-format-1", "--episodes", 1)
    assert (trained["runtime"], "hidden" in trained["policy_settings"]) == ("torch", True)
    assert "policy.safetensors" in trained["policy_inputs"]


@pytest.mark.parametrize("option", ["--json", "--routing"])
def test_a_file_is_not_replaced_unasked(cli, option):
    Path("mine").write_text("kept")
    code, printed = cli("eval", "expert", "--env", REACH, option, "mine")
    assert (code, "--overwrite" in printed, Path("mine").read_text()) == (2, True, "kept")


def test_lack_of_memory_gets_advice_that_applies(cli, monkeypatch):
    monkeypatch.setattr(evaluation, "make_envs", lambda *_: np.empty(2**58))
    for command in (["eval"], ["robustness", "--out", "report"]):
        code, printed = cli(*command, "expert", "--env", REACH)
        assert (code, "fewer or shorter motions" in printed) == (2, True)


def train(cli, *overrides):
    steps = ["trainer.eval_steps=128", "trainer.eval_episodes=2", "trainer.video=false"]
    code, printed = cli("train", toy_experiment(), f"env.id={ROOMS}", *steps, *overrides)
    assert code == 0, printed
    return json.loads(next(Path("run/checkpoints/best").glob("*/scores.json")).read_text())


@pytest.mark.slow
def test_training_is_scored_on_every_case_and_other_seeds(cli):
    best = train(cli, "--out", "run")
    final = json.loads(Path("run/eval.json").read_text())
    for scores in (best, final):
        assert [case["name"] for case in scores["cases"]] == ["a", "b", "locked"]
    assert best["seed"] != final["seed"]

    # A best that was chosen on fewer cases is scored again before it meets a rival.
    path = next(Path("run/checkpoints/best").glob("*/scores.json"))
    path.write_text(json.dumps(best | {"success_rate": 1, "cases": best["cases"][:2]}))
    best = train(cli, "--out", "run", "--resume", "trainer.max_steps=384")
    assert (len(best["cases"]), best["success_rate"] < 1) == (3, True)
