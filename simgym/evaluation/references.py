"""Scoring a task's references on a policy's episodes, to show beside it."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from simgym.adapters.making import task_in
from simgym.batched.cases import Reference
from simgym.errors import SimgymWarning
from simgym.evaluation.cases import EpisodeSpec
from simgym.evaluation.evaluator import Evaluator
from simgym.evaluation.scores import Episode, Scorer
from simgym.runs.loading import load_policy

_Pairs = Sequence[tuple[EpisodeSpec, Episode]]
_KEPT = "episodes", "success_rate", "success_ci95", "failures"


def with_references(result: Mapping[str, Any], evaluator: Evaluator) -> dict[str, Any]:
    """Return the last `result` of `evaluator`, with its task's references in the totals and in each
    case. Where one of them does nothing, the policy is also scored on the episodes that this one
    passes, and on the others."""
    task = task_in(evaluator.single)
    if task is None or task is not evaluator.single.unwrapped:
        return dict(result)
    total = {**result, "cases": [dict(case) for case in result["cases"]]}
    rows = {None: total} | {case["name"]: case for case in total["cases"]}
    scorer = Scorer(evaluator.cases, task.cases_are_sample)

    def scores(played: _Pairs) -> dict[str | None, dict[str, Any]]:
        score = scorer.score(played) if played else {"cases": []}
        found = {None: score} | {case["name"]: case for case in score["cases"]}
        none: dict[str, Any] = dict(zip(_KEPT, (0, None, None, {}), strict=True))
        return {name: {k: found.get(name, none).get(k, none[k]) for k in _KEPT} for name in rows}

    for reference in task.references():
        played = _play(reference, evaluator, result["seed"])
        for name, score in scores(played).items():
            rows[name].setdefault("baselines", {})[reference.name] = score
        if reference.does_nothing:
            passed = {_key(spec) for spec, episode in played if episode.success}
            for key, wanted in (("nothing_to_do", True), ("something_to_do", False)):
                own = [pair for pair in evaluator.played if (_key(pair[0]) in passed) == wanted]
                for name, score in scores(own).items():
                    rows[name][key] = score
    return total


def _play(reference: Reference, like: Evaluator, seed: int) -> _Pairs:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SimgymWarning)  # The policy's envs have given them.
        other = Evaluator(like.env_id, reference.settings, like.episodes, sharded=like.sharded)
        with closing(other):
            other.score(lambda env: load_policy(f"builtin:{reference.policy}", env=env), seed)
    return other.played


def _key(spec: EpisodeSpec) -> tuple[str, int | None, int]:
    return spec.case.name, spec.start, spec.round
