"""What `simgym list` shows."""

from collections.abc import Mapping

from simgym.benchmarks.measuring import select_benchmarks
from simgym.disturbances.choice import disturbance_class
from simgym.policies.baselines import ExpertPolicy, RandomPolicy
from simgym.registry import (
    DISTURBANCES,
    ENVS,
    MODELS,
    TRAINERS,
    experiments,
    resolve,
    shipped_policies,
)


def catalogue() -> dict[str, Mapping[str, str]]:
    """List what is built in, by kind, with a line about each."""
    tasks = {name: resolve(task) for name, task in ENVS.items()}
    return {
        "experiments": {
            name: path.read_text("utf-8").partition("\n")[0].removeprefix("# ")
            for name, path in experiments().items()
        },
        "envs": {name: _summary(task) for name, task in tasks.items()},
        **{title: names for task in tasks.values() for title, names in task.builtins.items()},
        "policies": {
            **{name: f"Trained by the experiment {name}." for name in shipped_policies()},
            "random": _summary(RandomPolicy),
            "expert": _summary(ExpertPolicy),
        },
        "disturbances (env.disturbances)": {name: _disturbance(name) for name in DISTURBANCES},
        "models (policy.name)": {name: _summary(resolve(at)) for name, at in MODELS.items()},
        "trainers (trainer.name)": {name: _summary(resolve(at)) for name, at in TRAINERS.items()},
        "benchmarks": {name: _summary(run) for name, run in select_benchmarks().items()},
    }


def _disturbance(name: str) -> str:
    kind = disturbance_class(name)
    harsh = ", ".join(f"{key}={value:g}" for key, value in kind.harsh.items())
    return f"{_summary(kind)} Level 1: {harsh}."


def _summary(described: object) -> str:
    return (described.__doc__ or "").partition("\n")[0]
