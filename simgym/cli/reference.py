"""The commands that say what simgym holds, and how fast it is."""

from typing import Annotated, Any

import typer

from simgym.cli.options import JsonFile, Overwrite
from simgym.errors import UserError
from simgym.files import check_writable, is_stream, write_json
from simgym.output.progress import console
from simgym.output.tables import print_table


def list_everything() -> None:
    """Show the built-in experiments, envs, policies, disturbances, trainers and benchmarks."""
    from simgym.cli.catalogue import catalogue

    for title, entries in catalogue().items():
        print_table([title, ""], entries.items())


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
