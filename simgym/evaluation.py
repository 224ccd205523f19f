"""Scoring a policy: success with its interval, the task's metrics, and latency."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from simgym.arrays import Array, Info
from simgym.batched import BatchedEnv, Case
from simgym.errors import UserError
from simgym.latency import DecisionLog, Latency
from simgym.policies.runner import Runner
from simgym.progress import bar
from simgym.routing import Routing, RoutingTape, summarise_routing, write_routing
from simgym.tasks import AnyVectorEnv, make_envs

MAX_BATCH = 64
LATENCY_DECISIONS = 200
MAX_FOREIGN_STEPS = 100_000
"""Where an episode of another library's env is cut off, should it have no end."""
_FOREIGN_EPISODES = 20
_Z = 1.959964

RunnerFactory = Callable[[AnyVectorEnv], Runner]


def wilson_interval(rate: float, count: int) -> tuple[float, float]:
    """The 95% Wilson score interval of a proportion, which has a width even at 0 and 1."""
    z = _Z
    centre = rate + z * z / (2 * count)
    margin = z * math.sqrt(rate * (1 - rate) / count + z * z / (4 * count * count))
    scale = 1 + z * z / count
    return max(0.0, min(rate, (centre - margin) / scale)), min(
        1.0, max(rate, (centre + margin) / scale)
    )


def cases_of(env: AnyVectorEnv) -> list[Case]:
    task = env.unwrapped
    return task.cases() if isinstance(task, BatchedEnv) else [Case("all")]


def put_in_loop(runner: Runner, env: AnyVectorEnv, latency: Latency) -> DecisionLog:
    """Let `env` move on while the policy computes, and begin a record of the decisions."""
    runner.set_latency(latency, getattr(env.unwrapped, "hold_action", None))
    runner.log = DecisionLog()
    return runner.log


@dataclass
class Episode:
    total_reward: float
    length: int
    success: bool | None
    """`None` for an env that does not say."""
    failure: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    routing: Routing | None = None


class Evaluator:
    """Holds the envs for scoring, so that a training run builds them once."""

    def __init__(
        self,
        env_id: str,
        settings: Mapping[str, Any],
        episodes: int | None = None,
        latency: Latency | None = None,
    ) -> None:
        self.env_id, self.settings, self.latency = env_id, dict(settings), latency or Latency()
        self.single = make_envs(env_id, 1, settings)
        """One env, for latency and videos."""
        self.cases = cases_of(self.single)
        per_case = getattr(self.single.unwrapped, "episodes_per_case", _FOREIGN_EPISODES)
        share, extra = divmod(episodes or 0, len(self.cases))
        usual = [len(case.starts[1]) if case.starts else per_case for case in self.cases]
        self._counts = [share + (n < extra) for n in range(len(usual))] if episodes else usual

    @cached_property
    def batch(self) -> AnyVectorEnv:
        # A measured delay must be that of one robot's decision, and not of a whole batch's.
        most = max(self._counts)
        waves = math.ceil(most / (1 if self.latency.factor else MAX_BATCH))
        # A task's finished envs can stand still, which costs nothing.
        autoreset = not isinstance(self.single.unwrapped, BatchedEnv)
        return make_envs(self.env_id, math.ceil(most / waves), self.settings, autoreset)

    def score(
        self, make_runner: RunnerFactory, seed: int, routing_file: Path | None = None
    ) -> dict[str, Any]:
        """Run every case. The result is JSON, and its totals follow from its `cases`.

        `routing_file` gets the experts that the policy used at each step.
        """
        env, runner = self.batch, make_runner(self.batch)
        log = put_in_loop(runner, env, self.latency)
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
                    options = case.options_from(len(results[-1]), env.num_envs)
                    wave = _run_wave(env, runner, options, int(seeds.integers(2**31)))
                    results[-1] += wave[:missing]
                    if routing_file and not results[-1][0].routing:
                        raise UserError(
                            "This policy has no router, so there is no routing to write."
                        )
        if routing_file:
            named = zip(played, results, strict=True)
            routes = [(c.name, e.routing) for (c, _), some in named for e in some if e.routing]
            write_routing(routing_file, routes)
        rows = [
            {"name": case.name, **_summarise(episodes, len(episodes))}
            for (case, _), episodes in zip(played, results, strict=True)
        ]
        everything = [episode for episodes in results for episode in episodes]
        # Episodes of one case are alike, so with several cases it is those that are the sample.
        by_case = len(rows) > 1 and getattr(env.unwrapped, "cases_are_sample", True)
        total = _summarise(everything, len(rows) if by_case else len(everything))
        total |= {"latency": self.latency.describe(), **log.waiting(runner.control_dt)}
        if names := getattr(env.unwrapped, "headline_metrics", ()):
            total["headline_metrics"] = list(names)
        return {"env": self.env_id, "seed": seed, **total, "cases": rows, "settings": self.settings}

    def report(
        self, make_runner: RunnerFactory, seed: int, routing_file: Path | None = None
    ) -> dict[str, Any]:
        """`score`, with `time_decisions`."""
        return self.score(make_runner, seed, routing_file) | self.time_decisions(make_runner, seed)

    def time_decisions(self, make_runner: RunnerFactory, seed: int) -> dict[str, Any]:
        """The time of consecutive decisions at a batch of one, and of their stages."""
        env, runner = self.single, make_runner(self.single)
        log = runner.log = DecisionLog()
        options = self.cases[0].options or None
        obs, _ = env.reset(seed=seed, options=options)
        runner.reset()
        while len(log.measured) < LATENCY_DECISIONS:
            obs, _, terminated, truncated, _ = env.step(runner.act(obs))
            if terminated[0] or truncated[0]:
                obs, _ = env.reset(options=options)
                runner.reset()
        return log.timing()

    def close(self) -> None:
        self.single.close()
        if "batch" in vars(self):
            self.batch.close()


def _run_wave(
    env: AnyVectorEnv, runner: Runner, options: dict[str, Any], seed: int
) -> list[Episode]:
    """The first episode of each env. Taking later ones too would favour those that end soon."""
    obs, _ = env.reset(seed=seed, options=options or None)
    runner.reset()
    returns, length = np.zeros(env.num_envs), 0
    episodes: dict[int, Episode] = {}
    tape = RoutingTape(runner.control_dt)
    while len(episodes) < env.num_envs:
        obs, reward, terminated, truncated, info = env.step(runner.act(obs))
        tape.add(getattr(runner.policy, "details", {}))
        runner.retire(terminated | truncated)
        returns += reward
        length += 1
        cut = length >= MAX_FOREIGN_STEPS and not isinstance(env.unwrapped, BatchedEnv)
        for row in set(np.flatnonzero(terminated | truncated | cut).tolist()) - episodes.keys():
            episodes[row] = _episode(info.get("final_info", info), row, returns[row], length)
    for row, episode in episodes.items():
        episode.routing = tape.episode(row, episode.length)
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
    returns = np.array([episode.total_reward for episode in episodes])
    routes = [episode.routing for episode in episodes if episode.routing]
    margin = _Z * returns.std() / math.sqrt(max(1, sample_size - 1))
    return {
        "episodes": len(episodes),
        "success_rate": rate if scored else None,
        "success_ci95": list(wilson_interval(rate, sample_size)) if scored else None,
        "metrics": {
            name: float(np.mean([episode.metrics[name] for episode in episodes]))
            for name in episodes[0].metrics
        },
        "failures": dict(Counter(episode.failure for episode in episodes if episode.failure)),
        "mean_return": float(returns.mean()),
        "return_ci95": [float(returns.mean() - margin), float(returns.mean() + margin)],
        "mean_length": float(np.mean([episode.length for episode in episodes])),
    } | ({"routing": summarise_routing(routes)} if routes else {})
