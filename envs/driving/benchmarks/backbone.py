"""The benchmark of `drive-vlm`'s decoding. docs/benchmarks.md gives its method and its figures."""

from simgym.benchmarks.measuring import Metrics
from simgym.runs.loading import load_policy

from .policy import BASELINE, DEFAULT, VARIANTS, score_answers, time_plans


def backbone(
    threads: int, moments: int = 200, turns: int = 10, policy: str = "drive-vlm"
) -> Metrics:
    """Time speculation against its baseline on one thread, and compare their answers."""
    runner, variants = load_policy(policy), {name: VARIANTS[name] for name in (BASELINE, DEFAULT)}
    figures, answers = time_plans({"torch": runner}, variants, turns), []
    for name, changes in variants.items():
        scores, own = score_answers(runner, changes, moments)
        figures |= {f"{name}_{key}": value for key, value in scores.items()}
        answers.append(own)
    slow, fast = (figures[f"torch_{name}_p50_ms"] for name in variants)
    different = sum(one != other for one, other in zip(*answers, strict=True))
    return {f"times_{BASELINE}": slow / fast, "different_answers": different} | figures
