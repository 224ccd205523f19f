"""Scoring a policy: success with its interval, the task's metrics, and latency."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from simgym import ranks
from simgym.arrays import Array, Info
from simgym.batched import BatchedEnv, Case
from simgym.errors import PolicyLostError, UserError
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


Played = dict[tuple[int, int], Episode]
"""By the number of the case, and the episode's number in it."""


class Evaluator:
    """Holds the envs for scoring, so that a training run builds them once."""

    def __init__(
        self,
        env_id: str,
        settings: Mapping[str, Any],
        episodes: int | None = None,
        latency: Latency | None = None,
        sharded: bool = False,
    ) -> None:
        """With `sharded`, the ranks of a job play the batches in turn, and all get the result."""
        self._sharded = sharded and ranks.count > 1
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

        `routing_file` gets the experts that the policy used at each step. If a remote policy is
        lost, the error holds the result of the episodes that had ended.
        """
        runner = make_runner(self.batch)
        log = put_in_loop(runner, self.batch, self.latency)
        played, lost = {}, ""
        try:
            for at, episode in self._play(runner, seed):
                if routing_file and not episode.routing:
                    raise UserError("This policy has no router, so there is no routing to write.")
                played[at] = episode
        except PolicyLostError as error:
            lost = str(error)
        if self._sharded:
            played, lost = _pool(played, log, lost)
        results: dict[int, list[Episode]] = {}
        for case, number in sorted(played):
            results.setdefault(case, []).append(played[case, number])
        if routing_file and played and (ranks.leads() or not self._sharded):
            named = ((self.cases[case].name, e) for case, some in results.items() for e in some)
            write_routing(routing_file, [(name, e.routing) for name, e in named if e.routing])
        if not lost:
            return self._total(results, log, runner, seed)
        failure = PolicyLostError(lost)
        if played:
            failure.scored = self._total(results, log, runner, seed) | {"incomplete": lost}
        raise failure

    def _play(self, runner: Runner, seed: int) -> Iterator[tuple[tuple[int, int], Episode]]:
        env, seeds = self.batch, np.random.default_rng(seed)
        waves = [
            (case, first, int(seeds.integers(2**31)))
            for case, count in enumerate(self._counts)
            for first in range(0, count, env.num_envs)
        ]
        waves = waves[ranks.index :: ranks.count] if self._sharded else waves
        with bar("Evaluating") as update:
            for done, (case, first, own_seed) in enumerate(waves):
                update(done / len(waves), self.cases[case].name)
                options = self.cases[case].options_from(first, env.num_envs)
                for row, episode in _run_wave(env, runner, options, own_seed):
                    if first + row < self._counts[case]:
                        yield (case, first + row), episode

    def _total(
        self, results: Mapping[int, list[Episode]], log: DecisionLog, runner: Runner, seed: int
    ) -> dict[str, Any]:
        env = self.batch
        rows = [
            {"name": self.cases[case].name, **_summarise(episodes, len(episodes))}
            for case, episodes in results.items()
        ]
        everything = [episode for episodes in results.values() for episode in episodes]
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
        result = self.score(make_runner, seed, routing_file)
        try:
            return result | self.time_decisions(make_runner, seed)
        except PolicyLostError as error:
            error.scored = result | {"incomplete": str(error)}
            raise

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
) -> Iterator[tuple[int, Episode]]:
    """The row and the first episode of each env, as they end. Taking later ones too would favour
    those that end soon."""
    obs, _ = env.reset(seed=seed, options=options or None)
    runner.reset()
    returns, length = np.zeros(env.num_envs), 0
    playing = np.ones(env.num_envs, bool)
    tape = RoutingTape(runner.control_dt)
    while playing.any():
        obs, reward, terminated, truncated, info = env.step(runner.act(obs))
        tape.add(getattr(runner.policy, "details", {}))
        runner.retire(terminated | truncated)
        returns += reward
        length += 1
        cut = length >= MAX_FOREIGN_STEPS and not isinstance(env.unwrapped, BatchedEnv)
        for row in np.flatnonzero(playing & (terminated | truncated | cut)).tolist():
            episode = _episode(info.get("final_info", info), row, returns[row], length)
            episode.routing, playing[row] = tape.episode(row, length), False
            yield row, episode


def _pool(own: Played, log: DecisionLog, lost: str) -> tuple[Played, str]:
    """All ranks' episodes, and why any lost its policy. `log` takes in the others' waits."""
    reports = ranks.gather(([(at, astuple(one)) for at, one in own.items()], vars(log), lost))
    played = {}
    for rank, (episodes, waits, _) in enumerate(reports):
        if rank != ranks.index:
            log.absorb(waits)
        for at, (*figures, routing) in episodes:
            played[at] = replace(Episode(*figures), routing=routing and Routing(*routing))
    return played, max(cause for *_, cause in reports)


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
