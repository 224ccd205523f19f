"""Scoring policies at every level of every disturbance, on the same episodes."""

import gc
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

from simgym import ranks
from simgym.adapters.disturb import world_of
from simgym.batched import BatchedEnv
from simgym.disturbances.choice import PRESET, disturbance_class, expand, fitting
from simgym.errors import UserError, unknown
from simgym.evaluation.evaluator import Evaluator
from simgym.evaluation.setup import EvaluationSetup
from simgym.inputs.names import BASELINES, policy_name
from simgym.latency.delays import Latency, applied_ms
from simgym.latency.traces import MAX_MS
from simgym.policies.runner import Runner
from simgym.robustness.curves import Point
from simgym.robustness.failures import Failure, record_failure
from simgym.utils.envs import AnyVectorEnv, control_dt

LATENCY = "latency"
LEVELS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
_SHARED = ("env", "seed", "settings", "latency")
"""Keys of a score that the report gives once, and not at every level."""


def parse_levels(text: str) -> list[float]:
    """Read the option `--levels`, such as 0,0.5,1."""
    try:
        levels = [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        levels = []
    if not (any(levels) and all(0 <= level <= 1 for level in levels)):
        raise UserError(f"--levels {text!r:.80}: give levels from 0 to 1, such as 0,0.5,1.")
    return levels


@dataclass
class Sweep:
    """The plan of a report. Making one checks all input, and scores nothing.

    A policy is known by its place in `setups`. A preset has only the levels 0 and 1.
    """

    setups: Sequence[EvaluationSetup]
    names: Sequence[str] = ()
    """What to sweep. By default, the task's presets, latency, and all that fits the env."""
    levels: Sequence[float] = LEVELS
    episodes: int | None = None
    seed: int = 0
    latency: Latency = field(default_factory=Latency)
    """It applies in every sweep."""
    max_latency_ms: float | None = None
    """What level 1 of the latency sweep adds. By default 100 ms, or five steps if that is more."""

    def __post_init__(self) -> None:
        self.levels = sorted({0.0, *self.levels})
        self._scores: dict[str, Point] = {}
        self._runners: dict[int, Runner] = {}
        with ExitStack() as stack:
            # These stay open, so that each point's envs find the motions already loaded.
            self._plain = [
                stack.enter_context(closing(Evaluator(setup.env_id, setup.env_settings)))
                for setup in self.setups
            ]
            envs = [evaluator.single for evaluator in self._plain]
            self._worlds = [
                env.disturbance_suite.world if isinstance(env, BatchedEnv) else world_of(env)
                for env in envs
            ]
            for policy, env in enumerate(envs):
                self._runner(policy, env)
            self.presets = list(envs[0].presets) if isinstance(envs[0], BatchedEnv) else []
            self._choose_names()
            self.max_latency_ms = self.max_latency_ms or max(100.0, 5000 * control_dt(envs[0]))
            if not 0 < self.max_latency_ms <= MAX_MS - self.latency.ms:
                raise UserError(f"--max-latency-ms must be above 0, and at most {MAX_MS:,} in all.")
            self._open = stack.pop_all()

    def _choose_names(self) -> None:
        first, *others = map(fitting, self._worlds)
        common = (name for name in first if all(name in fit for fit in others))
        valid = [*self.presets, LATENCY, *common]
        for name in self.names:
            if name not in valid and not (":" in name and disturbance_class(name)):
                raise unknown("disturbance for this env:", name, valid)
        self.names = list(dict.fromkeys(self.names or valid))

    def close(self) -> None:
        """Free the envs and the models. The scores stay."""
        self._open.close()
        for held in (self._plain, self._worlds, self._runners):
            held.clear()
        gc.collect()

    def describe(self, policy: int) -> dict[str, Any]:
        """Describe what a policy is scored on, and time its decisions."""
        plain = self._plain[policy]
        timing = plain.time_decisions(partial(self._runner, policy), self.seed)
        return self.setups[policy].describe_policy() | plain.describe() | timing

    def _asked(self, name: str, level: float) -> dict[str, float]:
        if name == LATENCY:
            return {"ms": round(level * (self.max_latency_ms or 0), 9)}
        return disturbance_class(name).values_at(level)

    def _applied(self, name: str, level: float) -> dict[str, float]:
        """An env of whole steps rounds delays."""
        asked = self._asked(name, level)
        if name != LATENCY:
            return disturbance_class(name).applied(asked, self._worlds[0])
        env, given = self._plain[0].single, self.latency.ms
        return {"ms": round(applied_ms(given + asked["ms"], env) - applied_ms(given, env), 9)}

    def _conditions(self, policy: int, name: str, level: float) -> tuple[dict[str, Any], Latency]:
        """The disturbances and the latency of a point."""
        given = self.setups[policy].env_settings.get("disturbances") or {}
        world = self._worlds[policy]
        if name in self.presets:
            return expand({**given, PRESET: name} if level else given, world), self.latency
        disturbances, values = expand(given, world), self._applied(name, level)
        if name == LATENCY:
            delay = self.latency.model_dump() | {"ms": self.latency.ms + values["ms"]}
            return disturbances, Latency.parse(delay)
        # The user's other values, such as a push's interval, hold at every level.
        own = disturbances.pop(name, None)
        if values != self._asked(name, 0):
            disturbances[name] = {**(own if isinstance(own, Mapping) else {}), **values}
        return disturbances, self.latency

    def _runner(self, policy: int, env: AnyVectorEnv) -> Runner:
        """A model is loaded once, however large. The baselines belong to an env or a seed."""
        if policy_name((setup := self.setups[policy]).source) in BASELINES:
            return setup.runner(env)
        if policy not in self._runners:
            self._runners[policy] = setup.runner(env)
        return self._runners[policy]

    @contextmanager
    def _evaluator(self, policy: int, name: str, level: float) -> Iterator[Evaluator]:
        setup, (disturbances, latency) = self.setups[policy], self._conditions(policy, name, level)
        settings = setup.env_settings
        if disturbances or "disturbances" in settings:
            settings = settings | {"disturbances": disturbances}
        gc.collect()  # an env and its disturbances hold each other, so the last point's remain
        with closing(Evaluator(setup.env_id, settings, self.episodes, latency)) as evaluator:
            yield evaluator

    def _key(self, policy: int, name: str, level: float) -> str:
        """Equal conditions, such as those of level 0 in every sweep, are scored once."""
        disturbances, latency = self._conditions(policy, name, level)
        return json.dumps([policy, disturbances, latency.ms], sort_keys=True)

    def _score(self, at: tuple[int, str, float]) -> Point:
        if (key := self._key(*at)) not in self._scores:
            with self._evaluator(*at) as evaluator:
                score = evaluator.score(partial(self._runner, at[0]), self.seed, brief=True)
            self._scores[key] = {k: v for k, v in score.items() if k not in _SHARED}
        return self._scores[key]

    def share_out(self, names: Sequence[str]) -> None:
        """Score the baselines and these sweeps, with the ranks of a job taking points in turn."""
        wanted = [(LATENCY, 0.0)]
        for name in names:
            wanted += product([name], [1] if name in self.presets else self.levels)
        points = {self._key(p, *at): (p, *at) for p, at in product(range(len(self.setups)), wanted)}
        fresh = {key: at for key, at in points.items() if key not in self._scores}
        self._scores.update(zip(fresh, ranks.share(self._score, list(fresh.values())), strict=True))

    def baseline(self, policy: int) -> Point:
        """Return the score with nothing added to what the user gave."""
        return self._score((policy, LATENCY, 0.0))

    def under_preset(self, policy: int, name: str) -> Point:
        """Return the score under a preset, with the disturbances that it stands for."""
        disturbances, _ = self._conditions(policy, name, 1)
        return {"disturbances": disturbances, **self._score((policy, name, 1))}

    def scored_points(self, policy: int, name: str) -> list[Point]:
        """Return the points of one sweep that have been scored so far."""
        points = []
        for level in self.levels:
            if score := self._scores.get(self._key(policy, name, level)):
                asked, applied = self._asked(name, level), self._applied(name, level)
                rounded = {"asked_values": asked} if asked != applied else {}
                points.append({"level": level, "values": applied, **rounded, **score})
        return points

    def failure(self, policy: int, name: str, point: Point) -> Failure | None:
        """Record a video of one of a point's failures, if it has any."""
        # The case that the disturbance hurts most shows its effect, and not the policy's own fault.
        harms = [
            (now["success_rate"] - (before["success_rate"] or 0), now["success_rate"], place)
            for place, (before, now) in enumerate(
                zip(self.baseline(policy)["cases"], point["cases"], strict=True)
            )
            if now["success_rate"] is not None and now["success_rate"] < 1
        ]
        if not harms:
            return None
        case, level = point["cases"][min(harms)[2]], point.get("level", 1)
        with self._evaluator(policy, name, level) as evaluator:
            plan = evaluator.plan(self.seed, brief=True)
            turns = [turn for turn in plan if turn.case.name == case["name"]]
            turns = turns[case["first_failure"] :] + turns[: case["first_failure"]]
            env = evaluator.single
            return record_failure(env, self._runner(policy, env), evaluator.latency, turns, level)
