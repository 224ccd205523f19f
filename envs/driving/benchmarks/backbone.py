"""The benchmark of `drive-vlm`'s decoding. docs/benchmarks.md gives its method and its figures."""

from simgym.benchmarks.measuring import Metrics
from simgym.devices import torch_threads
from simgym.runs.loading import load_policy

from .policy import BASELINE, DEFAULT, VARIANTS, score_answers, time_plans

_PRECISIONS = ("auto", "float32", "bfloat16")


def backbone(threads: int, moments: int = 300, turns: int = 6) -> Metrics:
    """Time speculation against its baseline in each precision, beside `drive`. Then compare their
    answers, in the default precision."""
    variants = {name: VARIANTS[name] for name in (BASELINE, DEFAULT)}
    with torch_threads(1):
        policies = {name: load_policy("drive-vlm", precision=name) for name in _PRECISIONS}
        times = time_plans(policies | {"drive": load_policy("drive")}, variants, turns)
    figures = {
        f"{name}_times_{BASELINE}": times[f"{name}_{BASELINE}_p50_ms"]
        / times[f"{name}_{DEFAULT}_p50_ms"]
        for name in policies
    }
    answers = []
    for name, changes in variants.items():
        scores, own = score_answers(policies["auto"], changes, moments)
        figures |= {f"{name}_{key}": value for key, value in scores.items()}
        answers.append(own)
    different = sum(one != other for one, other in zip(*answers, strict=True))
    return figures | {"different_answers": different} | times
