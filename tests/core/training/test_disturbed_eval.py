import json
from pathlib import Path

import pytest

from simgym.evaluation.evaluator import Evaluator
from simgym.runs.checkpoint import Checkpoint
from tests.helpers import toy_experiment


def test_training_stops_only_once_both_scores_hold(cli, monkeypatch):
    """The plain scores come at every evaluation, and the disturbed ones only after a good one."""
    rates = {False: iter([0.5, 1, 0.9, 0.9, 0.9]), True: iter([0.3, 0.8, 0.7])}
    score = Evaluator.score

    def scripted(evaluator, *arguments, **options):
        rate = next(rates[bool(evaluator.settings.get("disturbances"))])
        return score(evaluator, *arguments, **options) | {"success_rate": rate}

    monkeypatch.setattr(Evaluator, "score", scripted)
    second = {"disturbances": {"action_noise": 0.5}, "episodes": 2, "stop_at_success": 0.8}
    settings = {"max_steps": 1280, "eval_steps": 128, "stop_at_success": 0.9, "eval_episodes": 2}
    code, printed = cli("train", toy_experiment(disturbed_eval=second, **settings), "--out", "run")
    assert code == 0, printed
    result = json.loads(Path("run/eval.json").read_text())
    assert (result["steps"], result["disturbed"]["success_rate"]) == (384, 0.7)
    assert Checkpoint.find(Path("run/checkpoints/best")).description.steps == 384
    assert "Under disturbances" in printed


@pytest.mark.parametrize("given", ["realistic", {"shove": 1}, {}])
def test_disturbances_that_do_not_fit_are_refused_before_anything_is_written(cli, given):
    code, printed = cli("train", toy_experiment(disturbed_eval={"disturbances": given}))
    assert code == 2
    assert "trainer.disturbed_eval" in printed
    assert not Path("runs").exists()
