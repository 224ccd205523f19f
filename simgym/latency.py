"""How long a policy's answers take in simulated time, and the record of what that did."""

import math
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from simgym.arrays import Array
from simgym.config import Config
from simgym.errors import UserError
from simgym.files import decode, read_bytes

MAX_MS = 3_600_000
MAX_TRACE_BYTES = 2**23
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")
"""A spreadsheet's `#N/A` or `#REF!` is a faulty value, and no comment."""

Milliseconds = Annotated[float, Field(ge=0, le=MAX_MS)]


class Latency(Config):
    """An answer's delay is the sum of three parts."""

    ms: Milliseconds = 0.0
    trace: tuple[Milliseconds, ...] = ()
    """Milliseconds for one decision after another. At its end it begins again."""
    factor: float = Field(default=0.0, ge=0, le=1e6)
    """Multiplies the time that the policy really took."""

    def __bool__(self) -> bool:
        return bool(self.ms or self.trace or self.factor)

    def describe(self) -> dict[str, Any]:
        return {"ms": self.ms, "trace_length": len(self.trace), "factor": self.factor}


class Delays:
    """Turns the time that each decision took into its delay, in milliseconds."""

    def __init__(self, latency: Latency) -> None:
        self._latency, self._trace = latency, cycle(latency.trace or (0.0,))

    def next(self, measured_ms: float) -> float:
        return self._latency.ms + next(self._trace) + self._latency.factor * measured_ms


def read_trace(path: Path) -> tuple[float, ...]:
    """Milliseconds, one a line. A first line may name the column, and `#` begins a comment."""
    lines = decode(read_bytes(path, MAX_TRACE_BYTES)).splitlines()
    cells = (_COMMENT.sub("", line).strip().strip(',;"').strip() for line in lines)
    entries = [(number, cell) for number, cell in enumerate(cells, 1) if cell]
    values = []
    for index, (number, cell) in enumerate(entries):
        try:
            value = float(cell.removesuffix("ms"))
        except ValueError:
            if index == 0 and cell[0].isalpha():
                continue
            value = math.nan
        if not 0 <= value <= MAX_MS:
            raise UserError(
                f"{path}, line {number}: {cell!r:.40} is not a latency. A trace has one number "
                f"of milliseconds a line, from 0 to {MAX_MS:,}, with a point for decimals."
            )
        values.append(value)
    if not values:
        raise UserError(f"{path}: the trace holds no latency. Give milliseconds, one a line.")
    return tuple(values)


def finished_at() -> float:
    """`time.perf_counter()`, once any GPU has done the work that it was given."""
    if (torch := sys.modules.get("torch")) is not None:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        elif sys.platform == "darwin" and torch.backends.mps.is_available():
            torch.mps.synchronize()
    return time.perf_counter()


def percentiles(values: Sequence[float]) -> dict[str, float]:
    found = np.percentile(values, [50, 95, 99, 100]).tolist()
    return dict(zip(("p50", "p95", "p99", "max"), found, strict=True))


class DecisionLog:
    """What a runner records of its decisions, in milliseconds, and of its waits, in steps."""

    def __init__(self) -> None:
        self.measured: list[float] = []
        self.delays: list[float] = []
        self.stages: dict[str, list[float]] = defaultdict(list)
        self.counts: Counter[str] = Counter()
        self.steps = self.stalled_steps = self.longest_stall = 0

    def add_decision(self, measured: float, delay: float, stages: Mapping[str, float]) -> None:
        self.measured.append(measured)
        self.delays.append(delay)
        for name, seconds in stages.items():
            self.stages[name].append(1000 * seconds)

    def add_step(self, stalls: Array) -> None:
        """`stalls` is how many steps in a row each env has now been without an action."""
        self.steps += len(stalls)
        self.stalled_steps += int(np.count_nonzero(stalls))
        self.longest_stall = max(self.longest_stall, int(stalls.max()))

    def absorb(self, other: Mapping[str, Any]) -> None:
        """Add the delays and waits in another rank's `vars(log)`."""
        self.delays += other["delays"]
        self.steps += other["steps"]
        self.stalled_steps += other["stalled_steps"]
        self.longest_stall = max(self.longest_stall, other["longest_stall"])

    def timing(self) -> dict[str, Any]:
        """A stage's percentiles are over the decisions in which it ran."""
        stages = {
            name: percentiles(times) | {"mean": sum(times) / len(self.measured)}
            for name, times in self.stages.items()
        }
        counts = {name: count / len(self.measured) for name, count in self.counts.items()}
        timing = {"latency_ms": percentiles(self.measured), "stages_ms": stages}
        return timing | ({"per_decision": counts} if counts else {})

    def waiting(self, control_dt: float) -> dict[str, Any]:
        return {
            "delay_ms": percentiles(self.delays),
            "longest_stall_ms": 1000 * control_dt * self.longest_stall,
            "stalled_share": self.stalled_steps / self.steps,
        }
