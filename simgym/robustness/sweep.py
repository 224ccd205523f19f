"""Scoring policies at every level of every disturbance, on the same seeds."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise, product
from typing import Any

from simgym import ranks
from simgym.batched import BatchedEnv
from simgym.disturbances.choice import disturbance_class, fitting
from simgym.disturbances.foreign import world_of
from simgym.errors import UserError, unknown
from simgym.evaluation import Evaluator
from simgym.latency import MAX_MS, Latency
from simgym.policies.loading import BASELINES
from simgym.policies.runner import Runner
from simgym.robustness.failures import Failure, film_failure
from simgym.tasks import AnyVectorEnv, control_dt, make_envs
from simgym.trial import Trial

LATENCY = "latency"
LEVELS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
EPISODES = 100
_SHARED = ("env", "seed", "settings", "latency")
"""Keys of a score that the report gives once, and not at every level."""


@dataclass
class Curve:
    """One policy under one disturbance."""

    points: list[dict[str, Any]]
    """Each is a score, with its `level` and physical `values`."""

    @property
    def half_level(self) -> float | None:
        return half_level([(point["level"], point["success_rate"]) for point in self.points])


def half_level(rates: Sequence[tuple[float, float | None]]) -> float | None:
    """The level at which success first falls to half of the first one, by linear interpolation.

    It is `None` if success never does, or if there is none to halve.
    """
    half = (rates[0][1] or 0) / 2
    for (level, rate), (next_level, next_rate) in pairwise(rates):
        if half and rate and next_rate is not None and next_rate <= half < rate:
            return level + (next_level - level) * (rate - half) / (rate - next_rate)
    return None


def parse_levels(text: str) -> list[float]:
    try:
        levels = [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        levels = []
    if not (any(levels) and all(0 <= level <= 1 for level in levels)):
        raise UserError(f"--levels {text!r:.80}: give levels from 0 to 1, such as 0,0.5,1.")
    return levels


@dataclass
class Sweep:
    """The plan of a report. Making one checks all input, and scores nothing."""

    trials: Sequence[Trial]
    names: Sequence[str] = ()
    """What to sweep. By default, all that fits the env, and latency."""
    levels: Sequence[float] = LEVELS
    episodes: int | None = None
    seed: int = 0
    latency: Latency = field(default_factory=Latency)
    """It applies in every sweep."""
    max_latency_ms: float | None = None
    """What level 1 of the latency sweep adds. By default 100 ms, or five steps if that is more."""

    def __post_init__(self) -> None:
        self.levels = sorted({0.0, *self.levels})
        self._scores: dict[str, dict[str, Any]] = {}
        self._runners: dict[str, Runner] = {}
        for trial in self.trials:
            with closing(make_envs(trial.env_id, 1, trial.env_settings)) as env:
                self._runner(trial, env)
                own = env.disturbance_suite.world if isinstance(env, BatchedEnv) else None
                valid, dt = [LATENCY, *fitting(own or world_of(env))], control_dt(env)
        for name in self.names:
            if name not in valid and not (":" in name and disturbance_class(name)):
                raise unknown("disturbance for this env:", name, valid)
        self.names = list(dict.fromkeys(self.names or valid))
        self.max_latency_ms = self.max_latency_ms or max(100.0, 5000 * dt)
        if not 0 < self.max_latency_ms <= MAX_MS - self.latency.ms:
            raise UserError(f"--max-latency-ms must be above 0, and at most {MAX_MS:,} in all.")

    def values(self, name: str, level: float) -> dict[str, float]:
        if name == LATENCY:
            return {"ms": round(level * (self.max_latency_ms or 0), 9)}
        return disturbance_class(name).values_at(level)

    def _conditions(self, trial: Trial, name: str, level: float) -> tuple[dict[str, Any], Latency]:
        values = self.values(name, level)
        if name == LATENCY:
            delay = self.latency.model_dump() | {"ms": self.latency.ms + values["ms"]}
            return trial.env_settings, Latency.parse(delay)
        disturbances = dict(trial.env_settings.get("disturbances") or {})
        # The user's other values, such as a push's interval, hold at every level.
        given = disturbances.pop(name, None)
        if level:
            disturbances[name] = {**(given if isinstance(given, Mapping) else {}), **values}
        return trial.env_settings | {"disturbances": disturbances}, self.latency

    def _runner(self, trial: Trial, env: AnyVectorEnv) -> Runner:
        """A model is loaded once, however large. The baselines belong to an env or a seed."""
        if trial.source in BASELINES or trial.source not in self._runners:
            self._runners[trial.source] = trial.runner(env)
        return self._runners[trial.source]

    def _evaluator(self, trial: Trial, settings: dict[str, Any], latency: Latency) -> Evaluator:
        return Evaluator(trial.env_id, settings, self.episodes or EPISODES, latency)

    def _key(self, trial: Trial, name: str, level: float) -> str:
        """Level 0 is the same in every sweep, and is scored once."""
        settings, latency = self._conditions(trial, name, level)
        return json.dumps([trial.source, settings.get("disturbances") or {}, latency.ms])

    def point(self, trial: Trial, name: str, level: float) -> dict[str, Any]:
        if (key := self._key(trial, name, level)) not in self._scores:
            settings, latency = self._conditions(trial, name, level)
            with closing(self._evaluator(trial, settings, latency)) as evaluator:
                score = evaluator.score(partial(self._runner, trial), self.seed)
            self._scores[key] = {k: v for k, v in score.items() if k not in _SHARED}
        return {"level": level, "values": self.values(name, level), **self._scores[key]}

    def share_out(self, names: Sequence[str]) -> None:
        """Score every point of these sweeps, with the ranks of a job taking them in turn."""
        points = {self._key(*at): at for at in product(self.trials, names, self.levels)}
        keys = [key for key in points if key not in self._scores]

        def score(key: str) -> dict[str, Any]:
            self.point(*points[key])
            return self._scores[key]

        self._scores.update(zip(keys, ranks.share(score, keys), strict=True))

    def scored_points(self, trial: Trial, name: str) -> list[dict[str, Any]]:
        known = (level for level in self.levels if self._key(trial, name, level) in self._scores)
        return [self.point(trial, name, level) for level in known]

    def timing(self, trial: Trial) -> dict[str, Any]:
        with closing(self._evaluator(trial, trial.env_settings, self.latency)) as evaluator:
            return evaluator.time_decisions(partial(self._runner, trial), self.seed)

    def failure(self, trial: Trial, name: str, curve: Curve) -> Failure | None:
        """A failure at the first level past the halving, or else at the worst one."""
        half, clean = curve.half_level, curve.points[0]
        if clean["success_rate"] is None:
            return None
        worst = min(reversed(curve.points), key=lambda point: point["success_rate"])
        point = next(p for p in curve.points if p["level"] >= half) if half else worst
        if point["success_rate"] == 1:
            return None
        # The case that the disturbance hurts most shows its effect, and not the policy's own fault.
        _, _, case = min(
            (now["success_rate"] - before["success_rate"], now["success_rate"], index)
            for index, (before, now) in enumerate(zip(clean["cases"], point["cases"], strict=True))
        )
        settings, latency = self._conditions(trial, name, point["level"])
        with closing(make_envs(trial.env_id, 1, settings)) as env:
            runner = self._runner(trial, env)
            return film_failure(env, runner, latency, case, point["level"], self.seed)
