"""The commands that say what simgym holds, and how fast it is."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from simgym import registry
from simgym.cli.options import JsonFile, Overwrite
from simgym.errors import UserError
from simgym.files import check_writable, is_stream, write_json
from simgym.output.progress import console
from simgym.output.tables import print_table
from simgym.registry import resolve
from simgym.utils.text import summary_of


def list_everything() -> None:
    """Show the built-in experiments, envs, policies, disturbances, trainers and benchmarks."""
    for title, entries in _catalogue().items():
        print_table([title, ""], entries.items())


def _catalogue() -> dict[str, Mapping[str, str]]:
    """List what is built in, by kind, with a line about each."""
    from simgym.benchmarks.measuring import select_benchmarks
    from simgym.disturbances.choice import disturbance_class
    from simgym.policies.baselines import ExpertPolicy, RandomPolicy

    tasks = {name: resolve(task) for name, task in registry.ENVS.items()}
    return {
        "experiments": {
            name: path.read_text("utf-8").partition("\n")[0].removeprefix("# ")
            for name, path in registry.experiments().items()
        },
        "envs": {name: summary_of(task) for name, task in tasks.items()},
        **{title: names for task in tasks.values() for title, names in task.builtins.items()},
        "policies": {
            **{name: f"Trained by the experiment {name}." for name in registry.shipped_policies()},
            "random": summary_of(RandomPolicy),
            "expert": summary_of(ExpertPolicy),
            **{n: summary_of(resolve(f)) for t in tasks.values() for n, f in t.baselines.items()},
        },
        "disturbances (env.disturbances)": {
            name: _disturbance(disturbance_class(name)) for name in registry.DISTURBANCES
        },
        "models (policy.name)": _summaries(registry.MODELS),
        "trainers (trainer.name)": _summaries(registry.TRAINERS),
        "benchmarks": {name: summary_of(run) for name, run in select_benchmarks().items()},
    }


def _disturbance(kind: Any) -> str:
    harsh = ", ".join(f"{key}={value:g}" for key, value in kind.harsh.items())
    return f"{summary_of(kind)} Level 1: {harsh}."


def _summaries(registered: Mapping[str, str]) -> dict[str, str]:
    return {name: summary_of(resolve(at)) for name, at in registered.items()}


def bench(
    names: Annotated[list[str] | None, typer.Argument(help="By default, all of them.")] = None,
    json_file: JsonFile = None,
    threads: Annotated[int, typer.Option(min=1, help="For simgym and baselines alike.")] = 2,
    overwrite: Overwrite = False,
) -> None:
    """Measure speed against baselines that are timed in the same run."""
    from simgym.benchmarks.measuring import describe_machine, select_benchmarks

    check_writable(json_file, overwrite)
    chosen = select_benchmarks(names or ())
    results: dict[str, Any] = {"machine": describe_machine() | {"threads": threads}}
    print_table(["machine", ""], results["machine"].items())
    for name, benchmark in chosen.items():
        try:
            results[name] = benchmark(threads)
        except UserError as error:  # such as a missing library, which the others do not need
            console.print(f"Error: {name}: {error}")
            continue
        print_table([name, ""], results[name].items())
        if json_file and not is_stream(json_file):  # so that a stop loses only one benchmark
            write_json(json_file, results)
    if json_file and is_stream(json_file):
        write_json(json_file, results)
    if chosen.keys() - results.keys():
        raise typer.Exit(2)
