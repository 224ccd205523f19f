"""How long a policy's answers take in simulated time, and the record of what that did."""

import math
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from simgym.config import Config
from simgym.files import decode, read_bytes
from simgym.latency.schedule import nearest_ms, splits_steps
from simgym.latency.traces import MAX_MS, parse_trace
from simgym.utils.arrays import Array
from simgym.utils.envs import control_dt

MAX_TRACE_BYTES = 2**23
_NAMES, _PERCENTS = ("p50", "p95", "p99", "max"), (50, 95, 99, 100)
_GOLDEN = (math.sqrt(5) - 1) / 2

Milliseconds = Annotated[float, Field(ge=0, le=MAX_MS)]


class Latency(Config):
    """The delay of a policy's answers, in simulated time. It is the sum of three parts."""

    ms: Milliseconds = 0.0
    """A constant delay, in milliseconds."""
    trace: tuple[Milliseconds, ...] = ()
    """The milliseconds for one decision after another. At its end it begins again."""
    factor: float = Field(default=0.0, ge=0, le=1e6)
    """It multiplies the time that the policy really took."""

    def __bool__(self) -> bool:
        return bool(self.ms or self.trace or self.factor)

    def describe(self) -> dict[str, Any]:
        return {"ms": self.ms, "trace_length": len(self.trace), "factor": self.factor}


def read_trace(path: Path) -> tuple[float, ...]:
    """Read a file of latencies, and return them in milliseconds."""
    return parse_trace(decode(read_bytes(path, MAX_TRACE_BYTES)), path)


def applied_ms(ms: float, env: Any) -> float:
    """Return what a latency of `ms` comes to in `env`."""
    return ms if splits_steps(env) else nearest_ms(ms, control_dt(env))


def place_in_trace(first: float, number: ArrayLike) -> Any:
    """Return where episodes enter a trace, from 0 to 1. However many there are, they lie evenly."""
    return (first + np.multiply(number, _GOLDEN)) % 1


class Delays:
    """Turns the time that each decision took into its delays, in milliseconds. Each row's episode
    has its own place in the trace."""

    def __init__(self, latency: Latency) -> None:
        self._latency, self._trace = latency, np.array(latency.trace or (0.0,))
        self._lines: Array = np.zeros(0, np.int64)
        self._episodes = 0

    def begin(self, rows: Array, places: ArrayLike | None) -> None:
        if len(rows) != len(self._lines):
            self._lines = np.zeros(len(rows), np.int64)
        if places is None:
            places = place_in_trace(0.0, self._episodes + rows.cumsum() - 1)
            self._episodes += int(rows.sum())
        self._lines[rows] = np.broadcast_to(places, rows.shape)[rows] * len(self._trace)

    def next(self, rows: Array, measured_ms: float) -> Array:
        traced = self._trace[self._lines[rows] % len(self._trace)]
        self._lines[rows] += 1
        return np.asarray(self._latency.ms + traced + self._latency.factor * measured_ms)


def finished_at() -> float:
    """Return `time.perf_counter()`, once any GPU has done the work that it was given."""
    if (torch := sys.modules.get("torch")) is not None:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        elif sys.platform == "darwin" and torch.backends.mps.is_available():
            torch.mps.synchronize()
    return time.perf_counter()


def percentiles(values: Sequence[float]) -> dict[str, float]:
    """Return the p50, p95, p99 and maximum of `values`."""
    return dict(zip(_NAMES, np.percentile(values, _PERCENTS).tolist(), strict=True))


class DecisionLog:
    """What a runner records of its decisions, in milliseconds, and of its waits, in steps."""

    def __init__(self) -> None:
        self.measured: list[float] = []
        self.delays: Counter[int] = Counter()
        """How many answers had each delay, in microseconds."""
        self.stages: dict[str, list[float]] = defaultdict(list)
        self.counts: Counter[str] = Counter()
        self.steps = 0
        self.stalled_steps = self.longest_stall = 0.0

    def add_decision(self, measured: float, delays: Array, stages: Mapping[str, float]) -> None:
        self.measured.append(measured)
        self.delays.update(np.rint(1000 * delays).astype(int).tolist())
        for name, seconds in stages.items():
            self.stages[name].append(1000 * seconds)

    def add_step(self, waited: Array, stalls: Array) -> None:
        """Record a step, for this share of which each env has `waited`. `stalls` is how many steps
        it has waited in a row."""
        self.steps += len(waited)
        self.stalled_steps += float(waited.sum())
        self.longest_stall = max(self.longest_stall, float(stalls.max(initial=0)))

    def waits(self) -> dict[str, Any]:
        """Return what another rank's log can `absorb`, as JSON."""
        totals = {key: getattr(self, key) for key in ("steps", "stalled_steps", "longest_stall")}
        return totals | {"delays": list(self.delays.items())}

    def absorb(self, other: Mapping[str, Any]) -> None:
        self.delays.update(dict(other["delays"]))
        self.steps += other["steps"]
        self.stalled_steps += other["stalled_steps"]
        self.longest_stall = max(self.longest_stall, other["longest_stall"])

    def timing(self) -> dict[str, Any]:
        """Summarise the decisions' milliseconds. A stage's are over the decisions in which it
        ran."""
        stages = {
            name: percentiles(times) | {"mean": sum(times) / len(self.measured)}
            for name, times in self.stages.items()
        }
        counts = {name: count / len(self.measured) for name, count in self.counts.items()}
        timing = {"latency_ms": percentiles(self.measured), "stages_ms": stages}
        return timing | ({"per_decision": counts} if counts else {})

    def waiting(self, control_dt: float) -> dict[str, Any]:
        delays, counts = np.array(list(self.delays.items()) or [(0, 1)]).T
        found = np.percentile(delays / 1000, _PERCENTS, weights=counts, method="inverted_cdf")
        return {
            "delay_ms": dict(zip(_NAMES, found.tolist(), strict=True)),
            "longest_stall_ms": round(1000 * control_dt * self.longest_stall, 6),
            "stalled_share": self.stalled_steps / max(self.steps, 1),
        }
