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


def print_evaluation(result: Mapping[str, Any]) -> None:
    def success(row: Mapping[str, Any]) -> str:
        return "not defined" if row["success_rate"] is None else f"{row['success_rate']:.1%}"

    def failures(row: Mapping[str, Any]) -> str:
        return ", ".join(f"{count} {cause}" for cause, count in row["failures"].items()) or "none"

    if len(result["cases"]) > 1:
        print_table(
            ["case", "episodes", "success", *result["metrics"], "failures"],
            (
                [
                    case["name"],
                    case["episodes"],
                    success(case),
                    *case["metrics"].values(),
                    failures(case),
                ]
                for case in result["cases"]
            ),
        )
    interval = result["success_ci95"]
    spread = f" (95% interval {interval[0]:.1%} to {interval[1]:.1%})" if interval else ""
    latency = ", ".join(f"{name} {value:.2f}" for name, value in result["latency_ms"].items())
    rows = [
        ("episodes", result["episodes"]),
        ("success", success(result) + spread),
        ("failures", failures(result)),
        ("mean_return", result["mean_return"]),
        *result["metrics"].items(),
        ("latency_ms", latency),
    ]
    print_table([result["env"], ""], rows)


def print_benchmark(name: str, figures: Mapping[str, object]) -> None:
    print_table([name, ""], figures.items())
