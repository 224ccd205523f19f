"""Results as tables on standard output."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table

_MOST_LEFT_OUT = 5


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(
        *(Column(header, overflow="fold") for header in headers), box=None, pad_edge=False
    )
    for row in rows:
        table.add_row(*map(_cell, row))
    output = Console(markup=False, highlight=False, emoji=False)
    if not output.is_terminal:
        output.width = 160
    output.print(table)
    output.print()


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "-" if value is None else str(value)


def show_value(value: object) -> str:
    """A physical value, to three digits or in full."""
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)


def describe_values(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name} {show_value(value)}" for name, value in values.items())


def headline(scores: Mapping[str, Any], total: Mapping[str, Any]) -> dict[str, Any]:
    """The metrics of `scores`, which is a `total` or one of its cases, that fit on a line."""
    names = total.get("headline_metrics", total["metrics"])
    return {name: scores["metrics"].get(name) for name in names}


def describe_success(score: Mapping[str, Any], interval: bool = False) -> str:
    if (rate := score["success_rate"]) is None:
        return "none struck" if score.get("scored_episodes") == 0 else "not defined"
    low, high = score["success_ci95"]
    return f"{rate:.1%}" + f" (95% interval {low:.1%} to {high:.1%})" * interval


def print_evaluation(result: Mapping[str, Any]) -> None:
    def failures(row: Mapping[str, Any]) -> str:
        return ", ".join(f"{count} {cause}" for cause, count in row["failures"].items()) or "none"

    counts = ["episodes", *(["struck_episodes"] * ("struck_episodes" in result))]
    if len(result["cases"]) > 1:
        print_table(
            ["case", *counts, "success", *headline(result, result), "failures"],
            (
                [
                    case["name"],
                    *(case.get(count) for count in counts),
                    describe_success(case),
                    *headline(case, result).values(),
                    failures(case),
                ]
                for case in result["cases"]
            ),
        )
    rows = [
        *((count, result[count]) for count in counts),
        ("success", describe_success(result, interval=True)),
        ("failures", failures(result)),
        ("mean_return", result["mean_return"]),
        *((name, _describe_metric(result, name)) for name in result["metrics"]),
    ]
    if routing := result.get("routing"):
        rows += [
            ("expert_switches_per_second", routing["switches_per_second"]),
            ("experts_in_use", routing["experts_in_use"]),
        ]
    in_loop = any(result.get("latency", {}).values())
    rows += latency_rows(result, in_loop) if "latency_ms" in result else []
    print_table([result["env"], ""], rows)
    print_notes(result)


def _describe_metric(result: Mapping[str, Any], name: str) -> str:
    mean, count = _cell(result["metrics"][name]), result.get("metric_episodes", {}).get(name)
    if (failed := result.get("failed_metrics", {}).get(name)) is not None:
        finished = f"{mean} in {count} finished episodes, and " if count else "none finished; "
        return f"{finished}{_cell(failed)} in failed ones until they failed"
    return mean if count is None else f"{mean} in the {count} episodes that have it"


def notes_on(result: Mapping[str, Any]) -> list[str]:
    """What a reader of a result's figures must know beside them."""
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


def print_notes(result: Mapping[str, Any]) -> None:
    for note in notes_on(result):
        print(note)


def latency_rows(result: Mapping[str, Any], in_loop: bool) -> list[tuple[str, Any]]:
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


def print_robustness(report: Mapping[str, Any]) -> None:
    def half(curve: Mapping[str, Any]) -> str:
        if curve["half_level"] is not None:
            return f"{curve['half_level']:.2f} ({describe_values(curve['half_values'])})"
        if all(point.get("scored_episodes") == 0 for point in curve["points"][1:]):
            return "none struck"
        return f"over {report['levels'][-1]:g}" if curve["points"][0]["success_rate"] else "-"

    policies = report["policies"]
    first, labels = policies[0], [policy["policy"] for policy in policies]
    scored = first["baseline"]["success_rate"] is not None or "scored_episodes" in first["baseline"]

    def figure(score: Mapping[str, Any]) -> object:
        return describe_success(score, interval=True) if scored else score["mean_return"]

    rows = [["level 0", *(figure(policy["baseline"]) for policy in policies)]]
    rows += [[name, *(figure(p["presets"][name]) for p in policies)] for name in first["presets"]]
    print_table(["success" if scored else "return", *labels], rows)
    if first["sweeps"]:
        print_table(
            ["success halves at level", *labels],
            ([name, *(half(p["sweeps"][name]) for p in policies)] for name in first["sweeps"]),
        )
    print_notes(first["baseline"] | {"left_out": first["left_out"]})


def print_benchmark(name: str, figures: Mapping[str, object]) -> None:
    print_table([name, ""], figures.items())
