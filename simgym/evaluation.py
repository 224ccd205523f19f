"""Scoring a policy: success with its interval, the task's metrics, and latency."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from simgym.arrays import Array, Info
from simgym.batched import BatchedEnv, Case
from simgym.policies.runner import Runner
from simgym.progress import bar
from simgym.tasks import AnyVectorEnv, make_envs

MAX_BATCH = 64
LATENCY_DECISIONS = 200
MAX_FOREIGN_STEPS = 100_000
"""Where an episode of another library's env is cut off, should it have no end."""
_FOREIGN_EPISODES = 20

RunnerFactory = Callable[[AnyVectorEnv], Runner]


def wilson_interval(rate: float, count: int) -> tuple[float, float]:
    """The 95% Wilson score interval of a proportion, which has a width even at 0 and 1."""
    z = 1.959964
    centre = rate + z * z / (2 * count)
    margin = z * math.sqrt(rate * (1 - rate) / count + z * z / (4 * count * count))
    scale = 1 + z * z / count
    return max(0.0, min(rate, (centre - margin) / scale)), min(
        1.0, max(rate, (centre + margin) / scale)
    )


def cases_of(env: AnyVectorEnv) -> list[Case]:
    task = env.unwrapped
    return task.cases() if isinstance(task, BatchedEnv) else [Case("all")]


@dataclass
class Episode:
    total_reward: float
    length: int
    success: bool | None
    """`None` for an env that does not say."""
    failure: str = ""
    metrics: dict[str, float] = field(default_factory=dict)


class Evaluator:
    """Holds the envs for scoring, so that a training run builds them once."""

    def __init__(
        self, env_id: str, settings: Mapping[str, Any], episodes: int | None = None
    ) -> None:
        self.env_id, self.settings = env_id, dict(settings)
        self.single = make_envs(env_id, 1, settings)
        """One env, for latency and videos."""
        self.cases = cases_of(self.single)
        per_case = getattr(self.single.unwrapped, "episodes_per_case", _FOREIGN_EPISODES)
        share, extra = divmod(episodes or per_case * len(self.cases), len(self.cases))
        self._counts = [share + (index < extra) for index in range(len(self.cases))]

    @cached_property
    def batch(self) -> AnyVectorEnv:
        waves = math.ceil(self._counts[0] / MAX_BATCH)
        return make_envs(self.env_id, math.ceil(self._counts[0] / waves), self.settings)

    def score(self, make_runner: RunnerFactory, seed: int) -> dict[str, Any]:
        """Run every case. The result is JSON, and its totals follow from its `cases`."""
        env, runner = self.batch, make_runner(self.batch)
        seeds = np.random.default_rng(seed)
        played = [
            (case, count) for case, count in zip(self.cases, self._counts, strict=True) if count
        ]
        results: list[list[Episode]] = []
        with bar("Evaluating") as update:
            for case, count in played:
                results.append([])
                while (missing := count - len(results[-1])) > 0:
                    update(sum(map(len, results)) / sum(self._counts), case.name)
                    results[-1] += _run_wave(env, runner, case, int(seeds.integers(2**31)))[
                        :missing
                    ]
        rows = [
            {"name": case.name, **_summarise(episodes, len(episodes))}
            for (case, _), episodes in zip(played, results, strict=True)
        ]
        everything = [episode for episodes in results for episode in episodes]
        # Episodes of one case are alike, so with several cases it is those that are the sample.
        total = _summarise(everything, len(rows) if len(rows) > 1 else len(everything))
        return {"env": self.env_id, "seed": seed, **total, "cases": rows, "settings": self.settings}

    def report(self, make_runner: RunnerFactory, seed: int) -> dict[str, Any]:
        """`score`, with the latency of consecutive decisions at a batch of one."""
        return self.score(make_runner, seed) | {"latency_ms": self._latency(make_runner, seed)}

    def _latency(self, make_runner: RunnerFactory, seed: int) -> dict[str, float]:
        env, runner = self.single, make_runner(self.single)
        options = self.cases[0].options or None
        obs, _ = env.reset(seed=seed, options=options)
        milliseconds: list[float] = []
        while len(milliseconds) < LATENCY_DECISIONS:
            decisions, start = runner.decisions, time.perf_counter()
            action = runner.act(obs)
            if runner.decisions > decisions:
                milliseconds.append(1000 * (time.perf_counter() - start))
            obs, _, terminated, truncated, _ = env.step(action)
            if terminated[0] or truncated[0]:
                obs, _ = env.reset(options=options)
                runner.reset()
        values = np.percentile(milliseconds, [50, 95, 99, 100]).tolist()
        return dict(zip(("p50", "p95", "p99", "max"), values, strict=True))

    def close(self) -> None:
        self.single.close()
        if "batch" in vars(self):
            self.batch.close()


def _run_wave(env: AnyVectorEnv, runner: Runner, case: Case, seed: int) -> list[Episode]:
    """The first episode of each env. Taking later ones too would favour those that end soon."""
    obs, _ = env.reset(seed=seed, options=case.options or None)
    runner.reset()
    returns, length = np.zeros(env.num_envs), 0
    episodes: dict[int, Episode] = {}
    while len(episodes) < env.num_envs:
        obs, reward, terminated, truncated, info = env.step(runner.act(obs))
        returns += reward
        length += 1
        cut = length >= MAX_FOREIGN_STEPS and not isinstance(env.unwrapped, BatchedEnv)
        for row in set(np.flatnonzero(terminated | truncated | cut).tolist()) - episodes.keys():
            episodes[row] = _episode(info.get("final_info", info), row, returns[row], length)
    return [episodes[row] for row in range(env.num_envs)]


def _episode(info: Info, row: int, total_reward: float, length: int) -> Episode:
    metrics: dict[str, Array] = info.get("metrics", {})
    return Episode(
        float(total_reward),
        length,
        bool(info["is_success"][row]) if "is_success" in info else None,
        str(info["failure"][row]) if "failure" in info else "",
        {name: float(values[row]) for name, values in metrics.items() if name[0] != "_"},
    )


def _summarise(episodes: list[Episode], sample_size: int) -> dict[str, Any]:
    scored = any(episode.success is not None for episode in episodes)
    rate = sum(bool(episode.success) for episode in episodes) / len(episodes)
    return {
        "episodes": len(episodes),
        "success_rate": rate if scored else None,
        "success_ci95": list(wilson_interval(rate, sample_size)) if scored else None,
        "metrics": {
            name: float(np.mean([episode.metrics[name] for episode in episodes]))
            for name in episodes[0].metrics
        },
        "failures": dict(Counter(episode.failure for episode in episodes if episode.failure)),
        "mean_return": float(np.mean([episode.total_reward for episode in episodes])),
        "mean_length": float(np.mean([episode.length for episode in episodes])),
    }
