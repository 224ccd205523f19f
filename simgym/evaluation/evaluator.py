"""Scoring a policy: playing the episodes of its cases in batches, and timing its decisions."""

import math
import pickle
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import astuple, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from simgym import ranks
from simgym.adapters.making import (
    hash_env,
    make_envs,
    policy_settings,
    task_in,
    with_own_terminations,
)
from simgym.batched import BatchedEnv
from simgym.batched.cases import noting_left_out
from simgym.config import merge
from simgym.errors import PolicyLostError, UserError
from simgym.evaluation.cases import Cases, EpisodeSpec
from simgym.evaluation.episodes import play_episodes, play_sparingly, put_in_loop
from simgym.evaluation.other_rule import judge_wave
from simgym.evaluation.routing import Routing, RoutingTape, write_routing
from simgym.evaluation.scores import Episode, Scorer
from simgym.latency.delays import DecisionLog, Latency
from simgym.output.progress import bar
from simgym.policies.runner import Runner
from simgym.utils.arrays import Array, Info
from simgym.utils.envs import AnyVectorEnv

MAX_BATCH = 64
BRIEF_EPISODES = 4 * MAX_BATCH
"""What the default number is cut to where evaluations are many: in training, and in a report."""
LATENCY_DECISIONS = 200

RunnerFactory = Callable[[AnyVectorEnv], Runner]
WaveRunner = Callable[[AnyVectorEnv, Runner, Sequence[EpisodeSpec]], Iterator[tuple[int, Episode]]]
Played = dict[int, Episode]
"""By each episode's place in the plan."""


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
        self.sharded = sharded and ranks.count > 1
        self.env_id, self.episodes, self.latency = env_id, episodes, latency or Latency()
        self.settings, self._terminations_note = with_own_terminations(env_id, settings)
        with noting_left_out() as self._skipped:
            self.single = make_envs(env_id, 1, self.settings)
            """One env, for latency and videos."""
            self.cases = Cases.of(self.single)
        self._task = task_in(self.single)
        self._bare = self._task is self.single.unwrapped
        self._batch: AnyVectorEnv | None = None
        self.played: list[tuple[EpisodeSpec, Episode]] = []
        """The episodes of the last `score`."""

    def plan(self, seed: int, brief: bool = False) -> list[EpisodeSpec]:
        """List the episodes that `score` plays."""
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
        if self._task:
            self._task.require_scorable()
        specs = self.plan(seed, brief)
        waves = self._waves(specs)
        env = self._batch_of(max(map(len, waves)))
        runner = make_runner(env)
        log = put_in_loop(runner, env, self.latency)
        played, lost = {}, ""
        try:
            for at, episode in self._play(env, runner, specs, waves, _run_wave):
                if routing_file and not episode.routing:
                    raise UserError("This policy has no router, so there is no routing to write.")
                played[at] = episode
        except PolicyLostError as error:
            lost = str(error)
        if self.sharded:
            played, lost = _pool(played, log, lost)
        order = {case.name: place for place, case in enumerate(self.cases.cases)}
        pairs = self.played = [(specs[at], played[at]) for at in sorted(played)]
        pairs.sort(key=lambda pair: order[pair[0].case.name])
        if routing_file and played and (ranks.leads() or not self.sharded):
            routes = [(spec.case.name, one.routing) for spec, one in pairs if one.routing]
            write_routing(routing_file, routes, overwrite)
        result = self._result(pairs, seed) | log.waiting(runner.control_dt) if played else {}
        if lost:
            failure = PolicyLostError(lost)
            failure.scored = (result | {"incomplete": lost}) if result else None
            raise failure
        return result

    def _waves(self, specs: Sequence[EpisodeSpec]) -> list[list[int]]:
        """The places in the plan of the episodes that begin together. A wave lasts as long as its
        longest, so those of like length share one."""
        groups: dict[tuple[Any, ...], list[int]] = {}
        for at in sorted(range(len(specs)), key=lambda at: -specs[at].case.steps):
            case, start, *_ = specs[at]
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
        self,
        env: AnyVectorEnv,
        runner: Runner,
        specs: Sequence[EpisodeSpec],
        waves: list[list[int]],
        run: WaveRunner,
    ) -> Iterator[tuple[int, Episode]]:
        waves = waves[ranks.index :: ranks.count] if self.sharded else waves
        with bar("Evaluating") as update:
            for done, wave in enumerate(waves):
                update(done / len(waves), specs[wave[0]].case.name)
                for row, episode in run(env, runner, [specs[at] for at in wave]):
                    yield wave[row], episode

    def _result(self, played: Sequence[tuple[EpisodeSpec, Episode]], seed: int) -> dict[str, Any]:
        task, latency = self._task, self.latency
        varies = bool(len(set(latency.trace)) > 1 or latency.factor)
        manner = (
            (task.cases_are_sample, task.error_metrics, varies, task.rate_metrics) if task else ()
        )
        score = Scorer(self.cases, *manner).score(played)
        if (unread := len(self._skipped.failures)) and score["success_rate"] is not None:
            share = len(self.cases.cases) / (len(self.cases.cases) + unread)
            score |= {
                "unreadable": unread,
                "success_rate_with_unreadable": share * score["success_rate"],
            }
        result = {"env": self.env_id, "seed": seed, **score, "latency": latency.describe()}
        if task and task.headline_metrics:
            result["headline_metrics"] = list(task.headline_metrics)
        return result | {"notes": self._notes(score), "settings": self.settings}

    def describe(self) -> dict[str, Any]:
        """Return what the episodes are played on, and what is left out."""
        copies = [(name, f"it has the content of {kept}") for name, kept in self.cases.copies]
        reasons = dict.fromkeys([*self._skipped.items(), *copies])
        return {
            "settings": self.settings,
            "inputs": hash_env(self.env_id, self.settings),
            "env_kwargs": policy_settings(self.env_id, self.settings) if self._bare else {},
            "left_out": [{"name": name, "reason": reason} for name, reason in reasons],
        } | ({"unapplied_settings": unapplied} if (unapplied := self._unapplied()) else {})

    def _unapplied(self) -> dict[str, Any]:
        """What a task inside the user's own env has in place of its settings for scoring."""
        if self._task is None or self._bare:
            return {}
        wanted: dict[str, Any] = {"disturbances": {}, "curriculum": None}
        if (own := self._task.Settings.own_terminations(dict(self._task.settings))) is not None:
            wanted["terminations"] = own
        wanted |= self._task.evaluation_settings
        found = self._task.settings.model_dump(mode="json", include=set(wanted))
        return {key: value for key, value in found.items() if value != wanted[key]}

    def _notes(self, score: Mapping[str, Any]) -> list[str]:
        notes, played = list(filter(None, [self._terminations_note])), score["episodes"]
        if self.episodes and self.episodes < played:
            notes.append(
                f"{played} episodes are played, and not {self.episodes}, so that every case counts."
            )
        if repeated := score["repeated_episodes"]:
            notes.append(
                f"{repeated} of {played} episodes repeat a start, and are no new evidence."
            )
        if unread := score.get("unreadable"):
            notes.append(
                f"{unread} of {len(self.cases.cases) + unread} cases could not be read. With those "
                f"as failures, success is {score['success_rate_with_unreadable']:.1%}."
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
        other_rule: bool = False,
    ) -> dict[str, Any]:
        """Return the result of `score`, with those of `describe` and `time_decisions`, and if asked
        that of `by_other_rule`."""
        about, result = self.describe(), None
        try:
            result = self.score(make_runner, seed, routing_file, overwrite=overwrite)
            result |= self.by_other_rule(make_runner, seed) if other_rule else {}
            return result | about | self.time_decisions(make_runner, seed)
        except PolicyLostError as error:
            if scored := result or error.scored:
                error.scored = scored | about | {"incomplete": str(error)}
            raise

    def by_other_rule(self, make_runner: RunnerFactory, seed: int) -> dict[str, Any]:
        """Return the score by the task's `other_rule` under that key, if it has one. It plays the
        episodes of a brief `score` again."""
        if not (self._task and self._bare and (rule := self._task.other_rule)):
            return {}
        waves = self._waves(specs := self.plan(seed, brief=True))
        settings = merge(self.settings, rule.settings)
        with closing(make_envs(self.env_id, max(map(len, waves)), settings, False)) as env:
            log = put_in_loop(runner := make_runner(env), env, self.latency)
            played = dict(self._play(env, runner, specs, waves, partial(judge_wave, rule)))
        played = _pool(played, log, "")[0] if self.sharded else played
        score = Scorer(self.cases).score((specs[at], played[at]) for at in sorted(played))
        kept = "name", "episodes", "success_rate", "success_ci95", "metrics"
        kinds = [{key: kind[key] for key in kept} for kind in score.get("kinds", ())]
        return {"other_rule": {key: score.get(key, rule.name) for key in kept} | {"kinds": kinds}}

    def review(self, make_runner: RunnerFactory, seed: int) -> list[str]:
        """Play one batch of the episodes of `score`, and return what the task says about them."""
        specs = self.plan(seed, brief=True)
        env = self._batch_of(len(wave := self._waves(specs)[0]))
        if not isinstance(task := env.unwrapped, BatchedEnv):
            return []
        steps = play_episodes(env, make_runner(env), [specs[at] for at in wave])
        return task.review((step.playing | step.ended, step.info) for step in steps if step.number)

    def time_decisions(self, make_runner: RunnerFactory, seed: int) -> dict[str, Any]:
        """Time consecutive decisions and their stages at a batch of one, in milliseconds."""
        env, runner = self.single, make_runner(self.single)
        log = runner.log = DecisionLog()
        specs = (self.cases.spec(index, seed) for index in count())
        steps = (step for spec in specs for step in play_sparingly(env, runner, [spec]))
        while len(log.measured) < LATENCY_DECISIONS:
            next(steps)
        return log.timing()

    def _close_batch(self) -> None:
        if self._batch is not None:
            self._batch.close()
        self._batch = None

    def close(self) -> None:
        self.single.close()
        self._close_batch()


def _run_wave(
    env: AnyVectorEnv, runner: Runner, specs: Sequence[EpisodeSpec]
) -> Iterator[tuple[int, Episode]]:
    """Yield each env's row and episode, as they end."""
    steps, tape = play_sparingly(env, runner, specs), RoutingTape(runner.control_dt)
    first, returns = next(steps).obs, np.zeros(env.num_envs)
    signatures = [_checksum(first, row, 0) for row in range(len(specs))]
    for length, obs, reward, info, ended, _ in steps:
        tape.add(getattr(runner.policy, "details", {}))
        returns += reward
        for row in np.flatnonzero(ended).tolist():
            episode = _episode(info.get("final_info", info), row, returns[row], length)
            episode.signature = _checksum(obs, row, signatures[row])
            episode.routing = tape.episode(row, length)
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
        for at, (*fields, routing) in episodes:
            played[at] = replace(Episode(*fields), routing=routing and Routing(*routing))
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
