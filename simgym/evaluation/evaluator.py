"""Scoring a policy: playing the episodes of its cases in batches, and timing its decisions."""

import math
import pickle
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from simgym import ranks
from simgym.adapters.making import AnyVectorEnv, make_envs
from simgym.batched import BatchedEnv
from simgym.batched.cases import Cases, Turn, noting_left_out, options_of, task_in
from simgym.errors import PolicyLostError, UserError
from simgym.evaluation.routing import Routing, RoutingTape, write_routing
from simgym.evaluation.scores import Episode, Scorer
from simgym.inputs.hashes import hash_env
from simgym.latency.delays import DecisionLog, Latency, place_in_trace
from simgym.output.progress import bar
from simgym.policies.runner import Runner
from simgym.utils.arrays import Array, Info, Observation

MAX_BATCH = 64
BRIEF_EPISODES = 4 * MAX_BATCH
"""What the default number is cut to where evaluations are many: in training, and in a report."""
LATENCY_DECISIONS = 200
MAX_FOREIGN_STEPS = 100_000
"""Where an episode of another library's env is cut off, should it have no end."""

RunnerFactory = Callable[[AnyVectorEnv], Runner]
Played = dict[int, Episode]
"""By each episode's place in the plan."""


def put_in_loop(runner: Runner, env: AnyVectorEnv, latency: Latency) -> DecisionLog:
    """Let `env` move on while the policy computes, and begin a record of the decisions."""
    runner.set_latency(latency, env=env)
    runner.log = DecisionLog()
    return runner.log


def begin(env: AnyVectorEnv, runner: Runner, turns: Sequence[Turn]) -> Observation:
    """Start a turn in each env, and return the first observations."""
    seeds: Any = [turn.seed for turn in turns]
    # A vector env of another library's own making takes only one.
    each = isinstance(env.unwrapped, BatchedEnv | SyncVectorEnv | AsyncVectorEnv)
    shown = turns if isinstance(env.unwrapped, BatchedEnv) else turns[:1]
    obs: Observation = env.reset(seed=seeds if each else seeds[0], options=options_of(shown))[0]
    runner.reset(places=np.array([place_in_trace(turn.phase, turn.round) for turn in turns]))
    return obs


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
        self.episodes = episodes
        with noting_left_out() as self._skipped:
            self.single = make_envs(env_id, 1, settings)
            """One env, for latency and videos."""
        self.cases = Cases.of(self.single)
        self._task = task_in(self.single)
        self._bare = self._task is self.single.unwrapped
        self._batch: AnyVectorEnv | None = None

    def plan(self, seed: int, brief: bool = False) -> list[Turn]:
        return self.cases.plan(seed, self.episodes, BRIEF_EPISODES if brief else None)

    def score(
        self,
        make_runner: RunnerFactory,
        seed: int,
        routing_file: Path | None = None,
        *,
        brief: bool = False,
        overwrite: bool = False,
    ) -> dict[str, Any]:
        """Play every case, and return the result as JSON.

        If a remote policy is lost, the error holds the result of the episodes that had ended.

        Args:
            routing_file: It gets the experts that the policy used at each step.
            brief: Cuts the default number of episodes to `BRIEF_EPISODES`, or to one a case.
        """
        turns = self.plan(seed, brief)
        waves = self._waves(turns)
        env = self._batch_of(max(map(len, waves)))
        runner = make_runner(env)
        log = put_in_loop(runner, env, self.latency)
        played, lost = {}, ""
        try:
            for at, episode in self._play(env, runner, turns, waves):
                if routing_file and not episode.routing:
                    raise UserError("This policy has no router, so there is no routing to write.")
                played[at] = episode
        except PolicyLostError as error:
            lost = str(error)
        if self._sharded:
            played, lost = _pool(played, log, lost)
        order = {case.name: place for place, case in enumerate(self.cases.cases)}
        pairs = [(turns[at], played[at]) for at in sorted(played)]
        pairs.sort(key=lambda pair: order[pair[0].case.name])
        if routing_file and played and (ranks.leads() or not self._sharded):
            routes = [(turn.case.name, one.routing) for turn, one in pairs if one.routing]
            write_routing(routing_file, routes, overwrite)
        if not lost:
            return self._result(pairs, seed) | log.waiting(runner.control_dt)
        failure = PolicyLostError(lost)
        if played:
            waits = log.waiting(runner.control_dt)
            failure.scored = self._result(pairs, seed) | waits | {"incomplete": lost}
        raise failure

    def _waves(self, turns: Sequence[Turn]) -> list[list[int]]:
        """The places in the plan of the episodes that begin together. A wave lasts as long as its
        longest, so those of like length share one."""
        groups: dict[tuple[Any, ...], list[int]] = {}
        for at in sorted(range(len(turns)), key=lambda at: -turns[at].case.steps):
            case, start, *_ = turns[at]
            # Wrapped envs all get the same options.
            key = (not case.shares_batch and case.name,) if self._bare else (case.name, start)
            groups.setdefault(key, []).append(at)
        # A measured delay must be that of one robot's decision, and not of a whole batch's.
        most = max(map(len, groups.values()))
        size = math.ceil(most / math.ceil(most / (1 if self.latency.factor else MAX_BATCH)))
        return [one[at : at + size] for one in groups.values() for at in range(0, len(one), size)]

    def _batch_of(self, size: int) -> AnyVectorEnv:
        if self._batch is None or self._batch.num_envs != size:
            self._close_batch()
            # A task's finished envs can stand still, which costs nothing.
            self._batch = make_envs(self.env_id, size, self.settings, autoreset=not self._bare)
        return self._batch

    def _play(
        self, env: AnyVectorEnv, runner: Runner, turns: Sequence[Turn], waves: list[list[int]]
    ) -> Iterator[tuple[int, Episode]]:
        waves = waves[ranks.index :: ranks.count] if self._sharded else waves
        with bar("Evaluating") as update:
            for done, wave in enumerate(waves):
                update(done / len(waves), turns[wave[0]].case.name)
                for row, episode in _run_wave(env, runner, [turns[at] for at in wave]):
                    yield wave[row], episode

    def _result(self, played: Sequence[tuple[Turn, Episode]], seed: int) -> dict[str, Any]:
        task, latency = self._task, self.latency
        varies = bool(len(set(latency.trace)) > 1 or latency.factor)
        manner = (task.cases_are_sample, task.error_metrics, varies) if task else ()
        score = Scorer(self.cases, *manner).score(played)
        result = {"env": self.env_id, "seed": seed, **score, "latency": latency.describe()}
        if task and task.headline_metrics:
            result["headline_metrics"] = list(task.headline_metrics)
        return result | {"notes": self._notes(score), "settings": self.settings}

    def describe(self) -> dict[str, Any]:
        """What the episodes are played on, and what is left out."""
        copies = [(name, f"it has the content of {kept}") for name, kept in self.cases.copies]
        reasons = dict.fromkeys([*self._skipped.items(), *copies])
        shaping = self._task.policy_settings if self._task and self._bare else ()
        return {
            "settings": self.settings,
            "inputs": hash_env(self.env_id, self.settings),
            "env_kwargs": {key: self.settings[key] for key in shaping if key in self.settings},
            "left_out": [{"name": name, "reason": reason} for name, reason in reasons],
        } | ({"unapplied_settings": unapplied} if (unapplied := self._unapplied()) else {})

    def _unapplied(self) -> dict[str, Any]:
        """What a task inside the user's own env has in place of its settings for scoring."""
        if self._task is None or self._bare:
            return {}
        wanted: dict[str, Any] = {"disturbances": {}, "curriculum": None}
        wanted |= self._task.evaluation_settings
        found = self._task.settings.model_dump(mode="json", include=set(wanted))
        return {key: value for key, value in found.items() if value != wanted[key]}

    def _notes(self, score: Mapping[str, Any]) -> list[str]:
        notes, played = [], score["episodes"]
        if self.episodes and self.episodes < played:
            notes.append(
                f"{played} episodes are played, and not {self.episodes}, so that every case counts."
            )
        if repeated := score["repeated_episodes"]:
            notes.append(
                f"{repeated} of {played} episodes repeat a start, and are no new evidence."
            )
        if unapplied := self._unapplied():
            used = ", ".join(f"{key}={value}" for key, value in unapplied.items())
            notes.append(
                f"The task's settings for scoring could not be applied, since {self.env_id} makes "
                f"the task itself. It is scored with {used}. For those, use the task's own id."
            )
        return notes

    def report(
        self,
        make_runner: RunnerFactory,
        seed: int,
        routing_file: Path | None = None,
        overwrite: bool = False,
    ) -> dict[str, Any]:
        """`score`, with `describe` and `time_decisions`."""
        about, result = self.describe(), None
        try:
            result = self.score(make_runner, seed, routing_file, overwrite=overwrite)
            return result | about | self.time_decisions(make_runner, seed)
        except PolicyLostError as error:
            if scored := result or error.scored:
                error.scored = scored | about | {"incomplete": str(error)}
            raise

    def time_decisions(self, make_runner: RunnerFactory, seed: int) -> dict[str, Any]:
        """The time of consecutive decisions at a batch of one, and of their stages."""
        env, runner = self.single, make_runner(self.single)
        log = runner.log = DecisionLog()
        episode = 0
        obs = begin(env, runner, [self.cases.turn(episode, seed)])
        while len(log.measured) < LATENCY_DECISIONS:
            obs, _, terminated, truncated, _ = env.step(runner.act(obs))
            if terminated[0] or truncated[0]:
                obs = begin(env, runner, [self.cases.turn(episode := episode + 1, seed)])
        return log.timing()

    def _close_batch(self) -> None:
        if self._batch is not None:
            self._batch.close()
        self._batch = None

    def close(self) -> None:
        self.single.close()
        self._close_batch()


def _run_wave(
    env: AnyVectorEnv, runner: Runner, turns: Sequence[Turn]
) -> Iterator[tuple[int, Episode]]:
    """The row and the first episode of each env, as they end. Taking later ones too would favour
    those that end soon."""
    obs = begin(env, runner, [*turns, *[turns[-1]] * (env.num_envs - len(turns))])
    playing = np.arange(env.num_envs) < len(turns)
    runner.retire(~playing)
    signatures = [_checksum(obs, row, 0) for row in range(len(turns))]
    returns, length = np.zeros(env.num_envs), 0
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
            episode.signature = _checksum(obs, row, signatures[row])
            episode.routing, playing[row] = tape.episode(row, length), False
            yield row, episode


def _checksum(obs: Any, row: int, begun: int) -> int:
    if isinstance(obs, np.ndarray):
        return zlib.crc32(pickle.dumps(obs[row]), begun)
    for part in obs.values() if isinstance(obs, Mapping) else obs if type(obs) is tuple else ():
        begun = _checksum(part, row, begun)
    return begun


def _pool(own: Played, log: DecisionLog, lost: str) -> tuple[Played, str]:
    """All ranks' episodes, and why any lost its policy. `log` takes in the others' waits."""
    reports = ranks.gather(([(at, astuple(one)) for at, one in own.items()], log.waits(), lost))
    played = {}
    for rank, (episodes, waits, _) in enumerate(reports):
        if rank != ranks.index:
            log.absorb(waits)
        for at, (*figures, routing) in episodes:
            played[at] = replace(Episode(*figures), routing=routing and Routing(*routing))
    return played, max(cause for *_, cause in reports)


def _episode(info: Info, row: int, total_reward: float, length: int) -> Episode:
    metrics: dict[str, Array] = info.get("metrics", {})
    reports = (one for one in info.get("disturbances", {}).values() if isinstance(one, Mapping))
    events = [bool(report["happened"][row]) for report in reports if "happened" in report]
    return Episode(
        float(total_reward),
        length,
        bool(info["is_success"][row]) if "is_success" in info else None,
        str(info["failure"][row] or "") if "failure" in info else "",
        {
            name: float(values[row])
            for name, values in metrics.items()
            if name[0] != "_" and (f"_{name}" not in metrics or metrics[f"_{name}"][row])
        },
        any(events) if events else None,
    )
