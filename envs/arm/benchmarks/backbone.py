"""The benchmark of `arm-vlm`'s speed. docs/benchmarks.md gives its method and its results."""

from contextlib import closing
from functools import partial
from typing import Any

from simgym.benchmarks.measuring import Metrics, time_calls
from simgym.devices import torch_threads
from simgym.evaluation.evaluator import Evaluator
from simgym.latency.delays import Latency
from simgym.policies.runner import Runner
from simgym.runs.loading import load_policy
from simgym.utils.arrays import take

from ..env import ArmPick
from .policy import take_turns

TEXT, FAST = "full_reasoning", "fast"
VARIANTS: dict[str, dict[str, Any]] = {
    TEXT: {"mode": TEXT},
    "text_on_triggers": {"latent_reasoning": False, "speculative_decoding": {"enabled": False}},
    "drafted_text_on_triggers": {"latent_reasoning": False},
    FAST: {},
    "fast_float32": {"precision": "float32"},
    "fast_bfloat16": {"precision": "bfloat16"},
}


def backbone(threads: int, timed: int = 10, episodes: int = 50) -> Metrics:
    """Time each variant and `arm` on Pick. Then let both modes sort on Conveyor, at their own
    measured delays."""
    with torch_threads(1):
        runners = {name: load_policy("arm-vlm", **changes) for name, changes in VARIANTS.items()}
        runners["arm"] = load_policy("arm")
        firsts = _first_decisions(runners, timed)
        rows = {
            name: {
                "ms_per_step": one.metrics()["ms_per_step"],
                "first_ms": firsts[f"{name}_p50_ms"],
            }
            for name, one in take_turns("pick", runners, timed).items()
        }
        ratios = {f"{key}_times_{TEXT}": rows[TEXT][key] / ms for key, ms in rows[FAST].items()}
        for name in (TEXT, FAST):
            rows[name] |= _on_the_belt(runners[name], episodes)
    return ratios | {f"{name}_{k}": value for name, row in rows.items() for k, value in row.items()}


def _first_decisions(runners: dict[str, Runner], count: int) -> Metrics:
    """Every variant reasons in an episode's first decision."""
    with closing(ArmPick(4 * count, num_threads=1)) as env:
        obs, _ = env.reset(seed=1)

    def decide(runner: Runner, number: int) -> None:
        runner.reset()
        runner.act(take(obs, number % (4 * count)))

    return time_calls({name: partial(decide, one) for name, one in runners.items()}, count, 4)


def _on_the_belt(runner: Runner, episodes: int) -> Metrics:
    settings = runner.env_kwargs | {"num_threads": 1}
    with closing(Evaluator("simgym/ArmConveyor-v0", settings, episodes, Latency(factor=1))) as one:
        result = one.score(lambda _: runner, seed=1)
    delays = {f"conveyor_delay_{key}_ms": ms for key, ms in result["delay_ms"].items()}
    return {"conveyor_success_rate": result["success_rate"], **delays}
