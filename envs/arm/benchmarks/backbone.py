"""The benchmark of `arm-vlm`'s speed. docs/benchmarks.md gives its method and its results."""

from contextlib import closing
from typing import Any

import numpy as np

from simgym.benchmarks.measuring import Metrics
from simgym.devices import torch_threads
from simgym.evaluation.evaluator import Evaluator
from simgym.latency.delays import Latency
from simgym.runs.loading import load_policy

from .policy import take_turns

POLICY, TEXT = "arm-vlm", "full_reasoning"
MODES: dict[str, dict[str, Any]] = {
    TEXT: {"mode": TEXT},
    "text_on_triggers": {"latent_reasoning": False, "speculative_decoding": {"enabled": False}},
    "drafted_text_on_triggers": {"latent_reasoning": False},
    "fast": {},
}


def backbone(threads: int, timed: int = 10, episodes: int = 30, policy: str = POLICY) -> Metrics:
    """Time each mode on Pick, and then let two sort on Conveyor at their own measured delays."""
    runners = {name: load_policy(policy, **changes) for name, changes in MODES.items()}
    rows: dict[str, Metrics] = {}
    for name, session in take_turns("pick", runners, timed).items():
        firsts = np.sort(session.log.stages["reason"])[-timed:]
        slowest = session.log.stages["reason"] if name == TEXT else firsts
        rows[name] = session.metrics() | {"reasoning_ms": float(np.median(slowest))}
    metrics = {
        f"{key}_times_{name}": rows[name][key] / rows["fast"][key]
        for key in ("ms_per_step", "reasoning_ms")
        for name in list(MODES)[:-1]
    }
    evaluator = Evaluator("simgym/ArmConveyor-v0", {"num_threads": 1}, episodes, Latency(factor=1))
    with closing(evaluator), torch_threads(1):
        for name in (TEXT, "fast"):
            result = evaluator.score(lambda _, name=name: runners[name], seed=1)  # type: ignore[misc]
            rows[name]["conveyor_success_rate"] = result["success_rate"]
            rows[name] |= {f"conveyor_delay_{k}_ms": ms for k, ms in result["delay_ms"].items()}
    return metrics | {
        f"{name}_{k}": value for name, row in rows.items() for k, value in row.items()
    }
