"""Results as tables on standard output."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table

_MOST_LEFT_OUT = 5


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table with no borders. Nothing in its cells is read as markup."""
    columns = (Column(header, overflow="fold") for header in headers)
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(format_value, row))
    output = Console(markup=False, highlight=False, emoji=False)
    if not output.is_terminal:
        output.width = 160
    output.print(table)
    output.print()


def format_value(value: object) -> str:
    """Format a float to three digits, or in full from 100 on. `None` becomes a dash."""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "-" if value is None else str(value)


def describe_values(values: Mapping[str, object]) -> str:
    """Join named values, as in `speed 0.4, interval 2`."""
    return ", ".join(f"{name} {format_value(value)}" for name, value in values.items())


def headline(scores: Mapping[str, Any], total: Mapping[str, Any]) -> dict[str, Any]:
    """Return the metrics that fit on a line, of `scores`: a `total`, or one of its cases."""
    names = total.get("headline_metrics", total["metrics"])
    return {name: scores["metrics"].get(name) for name in names}


def describe_success(score: Mapping[str, Any], interval: bool = False) -> str:
    """Format a score's success rate, with its 95% `interval` if that is asked for."""
    if (rate := score["success_rate"]) is None:
        return "none struck" if score.get("scored_episodes") == 0 else "not defined"
    low, high = score["success_ci95"]
    return f"{rate:.1%}" + f" (95% interval {low:.1%} to {high:.1%})" * interval


def print_evaluation(result: Mapping[str, Any]) -> None:
    """Print the result of `simgym eval`: each case, the totals and the notes."""

    def failures(row: Mapping[str, Any]) -> str:
        return ", ".join(f"{count} {cause}" for cause, count in row["failures"].items()) or "none"

    if errors := result.get("validation"):
        print_table(["On held-out episodes", ""], errors.items())
    if not result["env"]:
        return
    counts = ["episodes", *(["struck_episodes"] * ("struck_episodes" in result))]
    if len(result["cases"]) > 1:
        cases = []
        for case in result["cases"]:
            scores = describe_success(case), *headline(case, result).values(), failures(case)
            cases.append([case["name"], *map(case.get, counts), *scores])
        print_table(["case", *counts, "success", *headline(result, result), "failures"], cases)

    other = result.get("other_rule", {})
    if kinds := result.get("kinds"):
        theirs = {kind["name"]: [describe_success(kind)] for kind in other.get("kinds", ())}
        headers = ["kind", "cases", "success", *headline(result, result)]
        groups = []
        for kind in kinds:
            scores = describe_success(kind), *headline(kind, result).values()
            groups.append([kind["name"], kind["cases"], *scores, *theirs.get(kind["name"], ())])
        print_table(headers + [f"by {other.get('name')}"] * bool(theirs), groups)

    by_kind, split = _by_kind(result["metrics"])

    def totals(score: Mapping[str, Any]) -> list[tuple[str, Any]]:
        return [
            *((count, score[count]) for count in counts if count in score),
            ("success", describe_success(score, interval=True)),
            ("failures", failures(score)),
            ("mean_return", score["mean_return"]),
            *(
                (name, _describe_metric(score, name))
                for name in score["metrics"]
                if name not in split
            ),
        ]

    rows = totals(result)
    if routing := result.get("routing"):
        rows += [
            ("expert_switches_per_second", routing["switches_per_second"]),
            ("experts_in_use", routing["experts_in_use"]),
        ]
    in_loop = any(result.get("latency", {}).values())
    rows += latency_rows(result, in_loop) if "latency_ms" in result else []
    print_table([result["env"], ""], rows)
    if "baselines" in result:
        _print_baselines(result)
    if by_kind:
        columns = list(next(iter(by_kind.values())))
        print_table(
            ["By kind", *columns], [[kind, *map(row.get, columns)] for kind, row in by_kind.items()]
        )
    if disturbed := result.get("disturbed"):
        print_table(["Under disturbances", ""], totals(disturbed))
    if other:
        rows = [
            ("episodes", other["episodes"]),
            ("success", describe_success(other, interval=True)),
        ]
        print_table([f"By {other['name']}", ""], [*rows, *other["metrics"].items()])
    for note in [*notes_on(result), *result.get("review", ())]:
        print(note)


def _print_baselines(result: Mapping[str, Any]) -> None:
    parts = [key for key in ("nothing_to_do", "something_to_do") if key in result]

    def row(name: str, score: Mapping[str, Any]) -> list[object]:
        rates = map(describe_success, (score, *score["baselines"].values()))
        own = (score[key] for key in parts)
        split = (f"{describe_success(p)} of {p['episodes']}" if p["episodes"] else "-" for p in own)
        return [name, score["episodes"], *rates, *split]

    rows = [row(case["name"], case) for case in result["cases"] if len(result["cases"]) > 1]
    headers = ["Success", "episodes", "policy", *result["baselines"], *parts]
    print_table(headers, [*rows, row("all", result)])


def print_open_loop(result: Mapping[str, Any]) -> None:
    """Print the result of `simgym eval --open-loop`: each metric, beside the baselines'."""
    columns = [result["metrics"], *(one["metrics"] for one in result["baselines"].values())]
    rows = [[name, *(column.get(name) for column in columns)] for name in result["metrics"]]
    print_table([f"Open loop, {result['plans']:,} plans", "policy", *result["baselines"]], rows)


def _by_kind(metrics: Mapping[str, Any]) -> tuple[dict[str, dict[str, Any]], set[str]]:
    """Return the metrics NAME/KIND that split a metric NAME, by kind and name, and their keys."""
    rows: dict[str, dict[str, Any]] = {}
    split = [key for key in metrics if "/" in key and key.partition("/")[0] in metrics]
    for key in split:
        name, _, kind = key.partition("/")
        rows.setdefault(kind, {})[name] = metrics[key]
    return rows, set(split)


def _describe_metric(result: Mapping[str, Any], name: str) -> str:
    mean, count = format_value(result["metrics"][name]), result.get("metric_episodes", {}).get(name)
    if (failed := result.get("failed_metrics", {}).get(name)) is not None:
        finished = f"{mean} in {count} finished episodes, and " if count else "none finished; "
        return f"{finished}{format_value(failed)} in failed ones until they failed"
    return mean if count is None else f"{mean} in the {count} episodes that have it"


def notes_on(result: Mapping[str, Any]) -> list[str]:
    """Return what a reader of a result's metrics must know beside them."""
    notes = list(result.get("notes", ()))
    if (scored := result.get("scored_episodes")) is not None and scored < result["episodes"]:
        struck = result["struck_episodes"]
        early = f", with {scored - struck} that failed before a strike" * (scored > struck)
        which = f"Those are scored{early}." if scored else "So there is no success to report."
        notes.append(f"{struck} of {result['episodes']} episodes were struck. {which}")
    left_out = result.get("left_out", [])
    notes += [f"Left out {one['name']}: {one['reason']}." for one in left_out[:_MOST_LEFT_OUT]]
    if (more := len(left_out) - _MOST_LEFT_OUT) > 0:
        notes.append(f"The JSON names {more} more that were left out.")
    return notes


def latency_rows(result: Mapping[str, Any], in_loop: bool) -> list[tuple[str, Any]]:
    """Return a table's rows for the decisions' times, and if `in_loop` for the delays too."""
    rows: list[tuple[str, Any]] = [
        ("latency_ms", _times(result["latency_ms"])),
        *((f"  in {name}", _times(times)) for name, times in result.get("stages_ms", {}).items()),
        *((f"{name}_per_decision", mean) for name, mean in result.get("per_decision", {}).items()),
    ]
    if in_loop:
        rows += [
            ("delay_ms", _times(result["delay_ms"])),
            ("longest_stall_ms", result["longest_stall_ms"]),
            ("stalled_share", f"{result['stalled_share']:.1%}"),
        ]
    return rows


def _times(milliseconds: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.2f}" for name, value in milliseconds.items())


def describe_halving(curve: Mapping[str, Any], last_level: float) -> str:
    """Say at which level a sweep's success halves, or why it does not."""
    if curve["half_level"] is not None:
        return f"{curve['half_level']:.2f} ({describe_values(curve['half_values'])})"
    if all(point.get("scored_episodes") == 0 for point in curve["points"][1:]):
        return "none struck"
    return f"over {last_level:g}" if curve["points"][0]["success_rate"] else "no success to halve"


def print_robustness(report: Mapping[str, Any]) -> None:
    """Print the summary of a `robustness.json`."""
    policies = report["policies"]
    first, labels = policies[0], [policy["policy"] for policy in policies]
    scored = first["baseline"]["success_rate"] is not None or "scored_episodes" in first["baseline"]

    def cell(score: Mapping[str, Any]) -> object:
        return describe_success(score, interval=True) if scored else score["mean_return"]

    rows = [["level 0", *(cell(policy["baseline"]) for policy in policies)]]
    rows += [[name, *(cell(p["presets"][name]) for p in policies)] for name in first["presets"]]
    print_table(["success" if scored else "return", *labels], rows)
    if sweeps := first["sweeps"]:
        last = report["levels"][-1]
        rows = [[n, *(describe_halving(p["sweeps"][n], last) for p in policies)] for n in sweeps]
        print_table(["success halves at level", *labels], rows)
    for note in notes_on(first["baseline"] | {"left_out": first["left_out"]}):
        print(note)
