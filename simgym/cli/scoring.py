"""The commands that score policies, and that compare runs."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from simgym import ranks
from simgym.cli.options import (
    EnvId,
    JsonFile,
    LatencyFactor,
    LatencyMs,
    LatencyTrace,
    Overrides,
    Overwrite,
    PolicySource,
    Runtime,
    Seed,
    Trust,
    read_latency,
)
from simgym.errors import PolicyLostError, UserError
from simgym.files import check_writable, write_json
from simgym.output.tables import print_evaluation, print_open_loop, print_robustness, print_table


def evaluate(
    policy: PolicySource,
    overrides: Overrides = None,
    env: EnvId = None,
    episodes: Annotated[
        int | None,
        typer.Option(min=1, help="In all, but one a case at least. By default, the task's."),
    ] = None,
    seed: Seed = 0,
    json_file: JsonFile = None,
    routing: Annotated[
        Path | None, typer.Option(help="Write each step's experts to this CSV file.")
    ] = None,
    open_loop: Annotated[
        bool, typer.Option("--open-loop", help="Score a driver's plans against the log's.")
    ] = False,
    runtime: Runtime = "torch",
    latency_ms: LatencyMs = 0,
    latency_trace: LatencyTrace = None,
    latency_factor: LatencyFactor = 0,
    overwrite: Overwrite = False,
    trust: Trust = False,
) -> None:
    """Score a policy: success with its 95% interval, the task's metrics, and latency."""
    from simgym.evaluation.evaluator import Evaluator
    from simgym.evaluation.references import with_references
    from simgym.evaluation.setup import EvaluationSetup

    check_writable(json_file, overwrite)
    check_writable(routing, overwrite)
    if json_file and routing and json_file.resolve() == routing.resolve():
        raise UserError(f"--json and --routing both name {routing}. Give each its own file.")
    latency = read_latency(latency_ms, latency_trace, latency_factor)
    setup = EvaluationSetup.of(policy, env, overrides or (), runtime, trust)
    about = {"policy": policy, **setup.describe_policy()}

    def deliver(result: Mapping[str, Any]) -> None:
        if ranks.leads():
            (print_open_loop if open_loop else print_evaluation)(result)
            if json_file:
                write_json(json_file, {**about, **result}, overwrite)

    if open_loop and (routing or latency):
        raise UserError("--open-loop takes no --routing and no --latency-*: no plan is followed.")
    with ranks.joined():
        if open_loop:
            deliver(setup.score_open_loop(episodes, seed))
            return
        evaluator = Evaluator(setup.env_id, setup.env_settings, episodes, latency, sharded=True)
        try:
            with closing(evaluator):
                result = evaluator.report(setup.runner, seed, routing, overwrite, other_rule=True)
                deliver(with_references(result, evaluator))
        except PolicyLostError as error:
            if not error.scored:
                raise
            deliver(error.scored)
            kept = f"{error.scored['episodes']} episodes had ended, and are scored"
            raise UserError(
                f"{error} {kept} {f'in {json_file}' if json_file else 'above'}."
            ) from None


def robustness(
    policies: Annotated[
        list[str],
        typer.Argument(metavar="POLICY... [KEY=VALUE]...", help="Policies, and then any settings."),
    ],
    out: Annotated[Path, typer.Option(help="A new folder for the report.")],
    env: EnvId = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="At each level. By default those of eval, cut to 256.")
    ] = None,
    seed: Seed = 0,
    only: Annotated[
        str, typer.Option(help="Such as push,latency,realistic. By default, all that fits.")
    ] = "",
    levels: Annotated[str, typer.Option(help="From 0 to 1.")] = "0,0.2,0.4,0.6,0.8,1",
    max_latency_ms: Annotated[
        float | None, typer.Option(help="Level 1 of latency. By default, 100 ms or five steps.")
    ] = None,
    latency_ms: LatencyMs = 0,
    latency_trace: LatencyTrace = None,
    latency_factor: LatencyFactor = 0,
    overwrite: Overwrite = False,
    trust: Trust = False,
) -> None:
    """Sweep each disturbance, and latency, and report how success falls."""
    from simgym.evaluation.setup import EvaluationSetup
    from simgym.robustness.report import HTML, require_place, write_report
    from simgym.robustness.sweep import Sweep, parse_levels
    from simgym.runs.loading import is_remote

    words = (word for word in policies if not (is_remote(word) or Path(word).exists()))
    overrides = [word for word in words if "=" in word]
    if not (sources := [word for word in policies if word not in overrides]):
        raise UserError("Name at least one policy.")
    latency = read_latency(latency_ms, latency_trace, latency_factor)
    require_place(out, overwrite)
    plan = only.replace(",", " ").split(), parse_levels(levels), episodes, seed, latency
    setups = EvaluationSetup.of_several(sources, env, overrides, trust)
    with closing(Sweep(setups, *plan, max_latency_ms)) as sweep, ranks.joined():
        report = write_report(sweep, sources, out, overwrite)
        if ranks.leads():
            print_robustness(report)
            print(f"Report: {out / HTML}")


def scan(
    policy: PolicySource,
    over: Annotated[str, typer.Option(help="A setting's values: env.conveyor.speed=0.1,0.2,0.4.")],
    out: Annotated[Path, typer.Option(help="A new folder for the table and the plot.")],
    overrides: Overrides = None,
    env: EnvId = None,
    latencies_ms: Annotated[str, typer.Option(help="A curve for each, such as 0,100,300.")] = "0",
    episodes: Annotated[
        int | None, typer.Option(min=1, help="At each point. By default those of eval, cut to 256.")
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    trust: Trust = False,
) -> None:
    """Plot success against one env setting, such as a belt's speed, at several latencies."""
    from simgym.evaluation.setup import EvaluationSetup
    from simgym.robustness import scan as scans
    from simgym.robustness.report import require_place

    (key, values), latencies = scans.parse_values(over), scans.parse_latencies(latencies_ms)
    require_place(out, overwrite, (scans.TABLE, scans.PICTURE))

    def setup_at(value: str) -> EvaluationSetup:
        return EvaluationSetup.of(policy, env, [*(overrides or ()), f"{key}={value}"], trust=trust)

    points = []
    for point in scans.scan(setup_at, values, latencies, episodes, seed):
        points.append(point)
        scans.write_scan(key, points, f"{policy[-40:]} in {point.score['env']}", out)
    rows = [scans.summary_of(key, point) for point in points]
    print_table(list(rows[0]), [list(row.values()) for row in rows])
    print(f"Wrote {scans.TABLE} and {scans.PICTURE} in {out}")


def compare(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Run folders, or folders of them.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the table and the curves.")],
    overwrite: Overwrite = False,
) -> None:
    """Write a table of means and intervals across seeds, and plot the learning curves."""
    from simgym.comparison import write_comparison

    table, files = write_comparison(runs, out, overwrite)
    for part in table.parts:
        if part.title:
            print(part.title)
        print_table(table.headers(), table.cells(part))
    print(*table.notes, f"Wrote {', '.join(files)} in {out}", sep="\n")
