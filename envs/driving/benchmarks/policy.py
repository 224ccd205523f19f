"""The planner's benchmarks. docs/benchmarks.md gives their methods and figures."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cache, partial
from typing import Any, NamedTuple, get_args

import numpy as np

from simgym.benchmarks.measuring import Metrics, time_calls
from simgym.devices import torch_threads
from simgym.evaluation.evaluator import Evaluator
from simgym.latency import Latency
from simgym.output.progress import track
from simgym.policies.planner.answer import BEHAVIOURS
from simgym.policies.planner.behaviours import Situation, is_possible, matches
from simgym.policies.planner.control import Controller
from simgym.policies.planner.settings import DecoderName
from simgym.policies.runner import Runner
from simgym.runs.loading import RUNTIMES, load_policy
from simgym.utils.arrays import Array, Columns, take

from ..metrics import open_loop_metrics
from ..open_loop import expert_steps

POLICY, SCENES, SEED = "drive", 1000, 1
DEFAULT, BASELINE = "scaffold_speculative", "scaffold_autoregressive"
"""The baseline has the scaffold too, and so spends no pass on a token that is fixed."""
VARIANTS: dict[str, dict[str, Any]] = {name: {"decoder": name} for name in get_args(DecoderName)}
VARIANTS["without_draft_ahead"] = {"decoder": DEFAULT, "draft_ahead": False}
_STRIDE, _BATCH = 7, 50
_TURN, _TURNS = 10, 40
"""A shared machine's speed wanders within seconds, so the decoders take short turns."""


class Moments(NamedTuple):
    """Observations, with the true waypoints [moments, 5, 2] in metres and the speed in m/s."""

    obs: Columns
    truth: Array
    speed: Array


def decoders(threads: int, names: Sequence[str] = tuple(VARIANTS)) -> Metrics:
    """Measure the work, the time and the errors of each decoder, in both runtimes and on one
    thread."""
    variants = {name: VARIANTS[name] for name in (BASELINE, DEFAULT, *names)}
    policies = {runtime: load_policy(POLICY, runtime) for runtime in RUNTIMES}
    figures, first = time_plans(policies, variants), {}
    for runtime, policy in policies.items():
        scored = {n: score_answers(policy, variants[n]) for n in track(list(variants), "Decoding")}
        (baseline, greedy), slow = scored[BASELINE], figures[f"{runtime}_{BASELINE}_p50_ms"]
        for name, (scores, answers) in scored.items():
            scores["different_answers"] = sum(a != b for a, b in zip(answers, greedy, strict=True))
            scores[f"times_{BASELINE}"] = slow / figures[f"{runtime}_{name}_p50_ms"]
            figures |= {f"{runtime}_{name}_{key}": value for key, value in scores.items()}
        default = scored[DEFAULT][0]
        first[f"{runtime}_times_{BASELINE}"] = default[f"times_{BASELINE}"]
        first[f"{runtime}_share_of_{BASELINE}_passes"] = default["passes"] / baseline["passes"]
    return first | figures


def rollouts(threads: int, episodes: int = 520) -> Metrics:
    """Compare greedy decoding with the mean of several samples."""
    variants = {f"{count}_rollouts": {"rollouts": count} for count in (1, 2, 4, 8)}
    times = time_plans({runtime: load_policy(POLICY, runtime) for runtime in RUNTIMES}, variants)
    figures = {key: value for key, value in times.items() if key.endswith("p50_ms")}
    for name, changes in variants.items():
        scores, result = score_answers(load_policy(POLICY), changes)[0], _drive(episodes, **changes)
        figures |= {f"{name}_{key}": scores[key] for key in ("passes", "ade_5s", "rfs_proxy")}
        figures[f"{name}_success_rate"] = result["success_rate"]
        figures[f"{name}_collisions"] = round(episodes * result["metrics"]["collisions"])
    return figures


def behaviours(threads: int, episodes: int = 400) -> Metrics:
    """Drive `either_side` with the decoder and with the regression head. Then force each behaviour
    on the moments in which it is possible and the free plan does otherwise, and count the
    trajectories that follow."""
    figures: Metrics = {}
    for name in (DEFAULT, "regression"):
        result = _drive(episodes, scenes="either_side", decoder=name)
        figures[f"{name}_success_rate"] = result["success_rate"]
        figures[f"{name}_low"], figures[f"{name}_high"] = result["success_ci95"]
    planner, obs = load_policy(POLICY).policy, _scenes().obs
    assert isinstance(planner, Controller)

    def planned(rows: Array, **forced: str) -> Situation:
        some: Any = take(obs, rows)
        waypoints = planner.write(some, planner.decoding(**forced)).waypoints
        return Situation.of(some["route"], some["ego"][:, planner.velocity], waypoints)

    free, followed = planned(np.arange(len(obs["ego"]))), {}
    for key, names in zip(BEHAVIOURS, planner.layout.behaviours, strict=True):
        for name in track(names, "Forcing"):
            rows = np.flatnonzero(is_possible(name, free) & ~matches(name, free))
            followed[name] = matches(name, planned(rows, **{key: name}))
    every = np.concatenate(list(followed.values()))
    figures |= {"followed_share": float(every.mean()), "forced_plans": len(every)}
    return figures | {f"{name}_followed_share": float(one.mean()) for name, one in followed.items()}


def latency(threads: int, episodes: int = 260) -> Metrics:
    """Measure success when the default's and the baseline's median times in torch are scaled by one
    factor."""
    variants = {name: VARIANTS[name] for name in (BASELINE, DEFAULT)}
    times = time_plans({"torch": load_policy(POLICY)}, variants)
    figures: Metrics = {}
    for ms in (250, 500, 1000, 2000):
        for name in (BASELINE, DEFAULT):
            delay = ms * times[f"torch_{name}_p50_ms"] / times[f"torch_{BASELINE}_p50_ms"]
            result = _drive(episodes, delay, decoder=name)
            figures[f"at_{ms}_ms_{name}_success_rate"] = result["success_rate"]
            figures[f"at_{ms}_ms_{name}_delay_ms"] = delay
    return figures


@cache
def _scenes() -> Moments:
    """Moments of the expert's episodes in every family, 3.5 s apart, in a random order."""
    kept, random = [], np.random.default_rng(SEED)
    for step, (obs, labels, _) in enumerate(expert_steps(SCENES // 3, SEED)):
        rows = labels["known"] & ((np.arange(len(obs["ego"])) + step) % _STRIDE == 0)
        kept.append(take(obs | {n: labels[n] for n in ("trajectory", "velocity")}, rows))
    whole = {name: np.concatenate([some[name] for some in kept]) for name in kept[0]}
    chosen: Any = take(whole, random.permutation(len(whole["ego"]))[:SCENES])
    return Moments(chosen, chosen.pop("trajectory"), np.hypot(*chosen.pop("velocity").T))


def time_plans(
    policies: Mapping[str, Runner], variants: Mapping[str, Mapping[str, Any]], turns: int = _TURNS
) -> Metrics:
    """Time `plan` at a batch of one, from the observation to the dict."""
    scenes = _scenes()

    def plan(policy: Runner, changes: Mapping[str, Any], number: int) -> None:
        policy.plan(take(scenes.obs, number % len(scenes.truth)), **changes)

    calls = {
        f"{runtime}_{name}": partial(plan, policy, changes)
        for runtime, policy in policies.items()
        for name, changes in variants.items()
    }
    with torch_threads(1):
        return time_calls(calls, _TURN, turns)


def score_answers(
    policy: Runner, changes: Mapping[str, Any], count: int = SCENES
) -> tuple[Metrics, list[str]]:
    """Return the metrics, and the answers as JSON.

    An answer that does not parse raises an error.
    """
    planner, scenes, passes = policy.policy, _scenes(), 0
    answers: list[str] = []
    assert isinstance(planner, Controller)
    layout, count = planner.layout, min(count, len(scenes.truth))
    for start in range(0, count, _BATCH):
        some = take(scenes.obs, slice(start, min(start + _BATCH, count)))
        plans = planner.write(some, planner.decoding(**changes))
        passes += plans.counts["passes"]
        answers += map(layout.text, plans.tokens, plans.waypoints)
    waypoints = [json.loads(answer)["trajectory"] for answer in answers]
    metrics = open_loop_metrics(waypoints, scenes.truth[:count], scenes.speed[:count])
    scores = {key: metrics[key] for key in ("ade_5s", "l2_uniad_3s", "rfs_proxy")}
    if passes:
        scores |= {
            "passes": passes / count,
            "tokens_per_pass": layout.length * count / passes,
            "values_per_pass": len(layout.values) * count / passes,
        }
    return scores, answers


def _drive(episodes: int, delay: float = 0.0, **overrides: Any) -> dict[str, Any]:
    scenes = overrides.pop("scenes", "all")
    policy = load_policy(POLICY, **overrides)
    assert policy.env_id
    with closing(
        Evaluator(
            policy.env_id, policy.env_kwargs | {"scenes": scenes}, episodes, Latency(ms=delay)
        )
    ) as scorer:
        return scorer.score(lambda _: policy, SEED)
