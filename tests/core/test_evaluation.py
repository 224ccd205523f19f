import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from simgym.evaluation import wilson_interval
from tests.conftest import HUMANOID
from tests.toys import REACH


@pytest.fixture
def evaluate(cli):
    def run(*arguments):
        code, output = cli("eval", *arguments, "--json", "result.json")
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


def test_totals_follow_from_the_cases_and_the_interval_is_over_clips(evaluate):
    result = evaluate(
        "random", "--env", HUMANOID, "env.motions=[stand, walk, squat]", "--episodes", 8
    )
    cases = result["cases"]
    counts = [case["episodes"] for case in cases]
    assert ([case["name"] for case in cases], counts) == (["stand", "walk", "squat"], [3, 3, 2])
    for name, total in result["metrics"].items():
        assert total == pytest.approx(
            np.average([c["metrics"][name] for c in cases], weights=counts)
        )
    assert sum(result["failures"].values()) == 8
    assert result["success_ci95"] == list(wilson_interval(0, 3))


def test_an_env_without_success_gets_none(evaluate):
    result = evaluate("random", "--env", "Pendulum-v1", "--episodes", 2)
    assert (result["success_rate"], result["mean_length"]) == (None, 200)
