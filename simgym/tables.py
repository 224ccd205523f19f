"""Results as tables on standard output."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.console import Console
from rich.table import Column, Table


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
    return str(value)


def headline(scores: Mapping[str, Any], total: Mapping[str, Any]) -> dict[str, float]:
    """The metrics of `scores`, which is a `total` or one of its cases, that fit on a line."""
    return {
        name: scores["metrics"][name] for name in total.get("headline_metrics", total["metrics"])
    }


def print_evaluation(result: Mapping[str, Any]) -> None:
    def success(row: Mapping[str, Any]) -> str:
        return "not defined" if row["success_rate"] is None else f"{row['success_rate']:.1%}"

    def failures(row: Mapping[str, Any]) -> str:
        return ", ".join(f"{count} {cause}" for cause, count in row["failures"].items()) or "none"

    if len(result["cases"]) > 1:
        print_table(
            ["case", "episodes", "success", *headline(result, result), "failures"],
            (
                [
                    case["name"],
                    case["episodes"],
                    success(case),
                    *headline(case, result).values(),
                    failures(case),
                ]
                for case in result["cases"]
            ),
        )
    interval = result["success_ci95"]
    spread = f" (95% interval {interval[0]:.1%} to {interval[1]:.1%})" if interval else ""
    rows = [
        ("episodes", result["episodes"]),
        ("success", success(result) + spread),
        ("failures", failures(result)),
        ("mean_return", result["mean_return"]),
        *result["metrics"].items(),
    ]
    if routing := result.get("routing"):
        rows += [
            ("expert_switches_per_second", routing["switches_per_second"]),
            ("experts_in_use", routing["experts_in_use"]),
        ]
    in_loop = any(result.get("latency", {}).values())
    rows += latency_rows(result, in_loop) if "latency_ms" in result else []
    print_table([result["env"], ""], rows)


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
            values = ", ".join(f"{key} {value:.3g}" for key, value in curve["half_values"].items())
            return f"{curve['half_level']:.2f} ({values})"
        return f"over {report['levels'][-1]:g}" if curve["points"][0]["success_rate"] else "-"

    policies = report["policies"]
    print_table(
        ["success halves at level", *(policy["policy"] for policy in policies)],
        ([name, *(half(p["sweeps"][name]) for p in policies)] for name in policies[0]["sweeps"]),
    )


def print_benchmark(name: str, figures: Mapping[str, object]) -> None:
    print_table([name, ""], figures.items())
