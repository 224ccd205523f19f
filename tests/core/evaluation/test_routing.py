import csv
import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from simgym.evaluation.routing import Routing, count_switches, summarise_routing, write_routing


def test_a_switch_is_an_expert_that_was_not_active_the_step_before():
    experts = np.array([[0, 1], [1, 0], [1, 2], [3, 4]])
    assert count_switches(experts).tolist() == [0, 1, 2]
    episodes = [Routing(experts, experts, 0.5), Routing(experts[:2] + 7, experts, 0.5)]
    summary = summarise_routing(episodes)
    assert summary["switches_per_second"] == 3 / 2
    assert summary["expert_shares"]["1"] == 3 / 12


def test_names_stay_text_in_the_file():
    routing = Routing(np.array([[4, 2]]), np.array([[0.75, 0.25]]), 0.02)
    write_routing(Path("out.csv"), [("=1+1", routing), ('wälk, "fast"', routing)])
    rows = list(csv.DictReader(Path("out.csv").read_text("utf-8").splitlines()))
    assert [row["case"] for row in rows] == ["'=1+1", 'wälk, "fast"']


@pytest.mark.slow
def test_evals_totals_follow_from_its_routing_file(cli):
    files = ["--routing", "routing.csv", "--json", "out.json"]
    code, printed = cli("eval", "humanoid", "env.motions=[walk, wave]", "--episodes", 3, *files)
    assert (code, "expert_switches_per_second" in printed) == (0, True)
    result = json.loads(Path("out.json").read_text())
    rows = list(csv.DictReader(Path("routing.csv").read_text().splitlines()))
    assert len(rows) == round(3 * result["mean_length"])
    assert {(row["case"], row["episode"]) for row in rows} == {
        ("walk", "0"),
        ("walk", "1"),
        ("wave", "2"),
    }
    assert all(float(r["gate_1"]) + float(r["gate_2"]) == pytest.approx(1, abs=2e-4) for r in rows)
    new = [
        len({now["expert_1"], now["expert_2"]} - {then["expert_1"], then["expert_2"]})
        for then, now in pairwise(rows)
        if now["step"] != "0"
    ]
    assert result["routing"]["switches_per_second"] == pytest.approx(50 * np.mean(new))
    walk, wave = (case["routing"]["expert_shares"] for case in result["cases"])
    assert sum(min(share, wave.get(expert, 0)) for expert, share in walk.items()) < 0.5


@pytest.mark.slow
def test_a_policy_with_no_router_has_no_routing_to_write(cli):
    code, printed = cli("eval", "humanoid-teacher", "--episodes", 1, "--routing", "routing.csv")
    assert (code, "no router" in printed, Path("routing.csv").exists()) == (2, True, False)
