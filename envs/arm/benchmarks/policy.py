"""The think/act policy's benchmarks. docs/benchmarks.md gives their methods and results."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import accumulate, product
from typing import Any

import numpy as np
import torch

from simgym.benchmarks.measuring import Metrics
from simgym.devices import torch_threads
from simgym.evaluation.episodes import play_steps
from simgym.evaluation.evaluator import Evaluator
from simgym.latency.delays import DecisionLog, Latency, percentiles
from simgym.output.progress import track
from simgym.policies.runner import Runner
from simgym.policies.thinkact.settings import DRAFTS
from simgym.runs.loading import RUNTIMES, load_policy
from simgym.utils.arrays import Array, Observation
from simgym.utils.envs import AnyVectorEnv

from ..env import ArmPick, ArmTask
from ..metrics import EPISODE_METRICS
from .env import TASKS

POLICY = "arm"
EPISODES = {"pick": 40, "sort": 12, "reasoning_pick": 40, "reasoning_sort": 20}
"""These episodes give over 200 decisions."""
_ON, _OFF = {"enabled": True}, {"enabled": False}
_TEXT: dict[str, Any] = {"event_triggers": _OFF, "latent_reasoning": False}
TECHNIQUES: dict[str, dict[str, Any]] = {
    "full_reasoning": {"mode": "full_reasoning"},
    "compression": _TEXT | {"speculative_decoding": _OFF},
    "speculation": _TEXT | {"speculative_decoding": _ON},
    "latents": {"event_triggers": _OFF},
    "triggers": {},
    "cache": {"motion_cache": _ON},
}
"""Each has those before it. With latents, no text is left to speculate on."""
BASELINES: dict[str, dict[str, Any]] = {
    "compressed_text": TECHNIQUES["compression"],
    "speculative_text": TECHNIQUES["speculation"],
    "text_on_the_same_triggers": {"latent_reasoning": False},
    "text_on_all_patches": TECHNIQUES["full_reasoning"],
}
"""What fast mode is timed against. The first is text as it is trained, before every chunk. The
third differs from fast mode by the latents alone. Training never gives the last one's patches."""

_MOVED = 0.03


class Session:
    """One robot's episodes with one policy, and the record of its decisions."""

    def __init__(self, env: ArmTask, runner: Runner) -> None:
        self.env, self.runner = env, runner
        self.log = runner.log = DecisionLog()
        self.totals = self.log.counts

    def play(self, seed: int) -> None:
        """Play one episode, and add it to the totals."""
        self.runner.reset()
        first = self.runner.decisions
        *_, last = play_steps(self.env, self.act, seed)
        success, decisions = int(last.info["is_success"][0]), self.runner.decisions - first
        self.totals.update(episodes=1, successes=success, decisions=decisions)

    def act(self, obs: Observation) -> Array:
        """Return the policy's action [1, actions]. A subclass counts more here."""
        return self.runner.act(obs)

    def share(self, part: str, whole: str) -> float:
        """Return one total as a share of another."""
        return self.totals[part] / max(self.totals[whole], 1)

    def metrics(self) -> Metrics:
        """Return the success rate, the times in ms, and the share and the length of thoughts."""
        log = self.log
        return {
            "success_rate": self.share("successes", "episodes"),
            "ms_per_step": sum(log.measured) / log.steps,
            **{f"{name}_ms": value for name, value in percentiles(log.measured).items()},
            "think_share": self.share("thoughts", "decisions"),
            "reasoning_length": self.share("reasoning_steps", "thoughts"),
        }


def take_turns(
    task: str, runners: Mapping[str, Runner], episodes: int, threads: int = 1, **settings: Any
) -> dict[str, Session]:
    """Let the policies play the same scenes of `task` in turn, after one to warm up."""
    tier, _, task = task.rpartition("_")
    settings |= {"difficulty": tier, "split": "unseen"} if tier else {}
    with closing(TASKS[task](1, num_threads=1, **settings)) as env, torch_threads(threads):
        for runner in runners.values():
            Session(env, runner).play(0)
        sessions = {name: Session(env, runner) for name, runner in runners.items()}
        for seed in track(range(1, episodes + 1), "Playing"):
            for session in sessions.values():
                session.play(seed)
    return sessions


def _named(prefix: str, metrics: Metrics) -> Metrics:
    return {f"{prefix}_{name}": value for name, value in metrics.items()}


def thinking(
    threads: int, runtimes: Sequence[str] = RUNTIMES, episodes: Mapping[str, int] = EPISODES
) -> Metrics:
    """Time the policy's steps in fast mode against `BASELINES`, within each runtime.

    ONNX Runtime has only the first baseline, since each takes an export of its own.
    """
    ratios: Metrics = {}
    metrics: Metrics = {}
    for runtime in runtimes:
        own: dict[str, Any] = {"threads": threads} if runtime == "onnx" else {}
        against = list(BASELINES)[: 1 if runtime == "onnx" else None]
        modes: dict[str, Any] = {"fast": {}} | {name: BASELINES[name] for name in against}
        runners = {name: load_policy(POLICY, runtime, **own, **modes[name]) for name in modes}
        for task, count in episodes.items():
            sessions = take_turns(task, runners, count, threads)
            rows = {name: session.metrics() for name, session in sessions.items()}
            for name in against:
                ratio = rows[name]["ms_per_step"] / rows["fast"]["ms_per_step"]
                ratios[f"{runtime}_{task}_times_{name}"] = ratio
            for name, row in rows.items():
                metrics |= _named(f"{runtime}_{task}_{name}", row)
    return ratios | metrics


def techniques(threads: int, episodes: int = 40) -> Metrics:
    """Measure fast mode's techniques on Sort, as they are added one by one."""
    runners = {name: load_policy(POLICY, **changes) for name, changes in TECHNIQUES.items()}
    metrics: Metrics = {}
    for name, session in take_turns("sort", runners, episodes).items():
        stages = session.log.timing()["stages_ms"]
        row = session.metrics() | {f"{stage}_mean_ms": t["mean"] for stage, t in stages.items()}
        row["hit_rate"] = session.share("cache_hits", "decisions")
        row["acceptance_rate"] = session.share("accepted_tokens", "drafted_tokens")
        metrics |= _named(name, row | {"memory_mb": _memory(session) / 1e6})
    return metrics


def _memory(session: Session) -> int:
    """Return the peak bytes of tensors in a decision that thinks, plus the action cache's."""
    runner = session.runner
    cached: int = sum(cache.nbytes for cache in runner.policy.caches)  # type: ignore[attr-defined]
    obs, _ = session.env.reset(seed=0)
    runner.reset()
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        runner.act(obs)
    events = [one for one in profile.kineto_results.events() if one.name() == "[memory]"]
    changes = (one.nbytes() for one in sorted(events, key=lambda one: one.start_ns()))
    return int(max(accumulate(changes))) + cached


def drafts(threads: int, episodes: int = EPISODES["sort"]) -> Metrics:
    """Time speculative decoding with each draft model and length, against plain decoding."""
    variants: dict[str, dict[str, Any]] = {"none": _OFF}
    for size, length in product(DRAFTS, (2, 5, 8)):
        variants[f"{size}_{length}"] = {**_ON, "draft_model_size": size, "draft_tokens": length}
    variants["small_5_lenient"] = {**_ON, "fallback_threshold": 0.3}
    runners = {k: load_policy(POLICY, **_TEXT, speculative_decoding=v) for k, v in variants.items()}
    metrics: Metrics = {}
    for name, session in take_turns("sort", runners, episodes).items():
        ms = sum(session.log.stages["reason"]) / session.totals["reasoning_steps"]
        metrics[f"{name}_ms_per_token"] = ms
        metrics[f"{name}_speedup"] = metrics["none_ms_per_token"] / ms
        metrics[f"{name}_acceptance_rate"] = session.share("accepted_tokens", "drafted_tokens")
    return metrics


def latency(
    threads: int, episodes: int = 100, delays_ms: Sequence[int] = (150, 300, 600, 1200)
) -> Metrics:
    """Score fast mode and compressed text on Conveyor. One factor scales the measured times of
    both, so that the text's median is each of `delays_ms`."""
    modes: dict[str, dict[str, Any]] = {"compressed_text": BASELINES["compressed_text"], "fast": {}}
    runner = load_policy(POLICY, **modes["compressed_text"])
    (text,) = take_turns("conveyor", {"": runner}, min(episodes, 20)).values()
    metrics: Metrics = {}
    for ms in delays_ms:
        delay = Latency(factor=ms / float(np.median(text.log.measured)))
        evaluator = Evaluator("simgym/ArmConveyor-v0", {"num_threads": 1}, episodes, delay)
        with closing(evaluator), torch_threads(1):
            for mode, changes in modes.items():
                result = evaluator.score(partial(_loaded, changes), seed=1)
                metrics[f"at_{ms}_ms_{mode}_success_rate"] = result["success_rate"]
                metrics[f"at_{ms}_ms_{mode}_delay_p50_ms"] = result["delay_ms"]["p50"]
    return metrics


def _loaded(changes: Mapping[str, Any], env: AnyVectorEnv) -> Runner:
    return load_policy(POLICY, env=env, **changes)


class CacheSession(Session):
    """A hit is false if the target that it was made for is gone, or lies over 3 cm away. A stale
    grasp is a false hit's chunk closing the gripper."""

    def play(self, seed: int) -> None:
        self._false = self._grasped = False
        super().play(seed)
        empty = self.env.statistics.metrics[0, EPISODE_METRICS.index("empty_grasps")] > 0
        self.totals.update(stale_grasps=int(self._grasped), empty_grasps=int(empty))

    def act(self, obs: Observation) -> Array:
        before = self.runner.decisions
        actions = self.runner.act(obs)
        if self.runner.decisions > before:
            self._false, decision = False, self.runner.policy.details
            if decision["cache_hit"][0]:
                truth = self.env.labels()
                gap = np.linalg.norm(decision["waypoints"][0, 1] - truth["waypoints"][0, 1])
                self._false = bool(gap > _MOVED and not truth["held"][0])
            self.totals["false_hits"] += self._false
        self._grasped |= self._false and actions[0, -1] > 0.5
        return actions


def replays(cache: Mapping[str, Any], disturbance: str | None, episodes: int) -> Metrics:
    """Play one robot's consecutive episodes of Pick on the repeated layout, from an empty cache."""
    runner = load_policy(POLICY, motion_cache={"enabled": True, **cache})
    levels = {disturbance: 1.0} if disturbance else {}
    with closing(ArmPick(1, layout="repeated", disturbances=levels, num_threads=1)) as env:
        session = CacheSession(env, runner)
        with torch_threads(1):
            for seed in track(range(episodes), "Playing"):
                session.play(seed)
    return {
        "hit_rate": session.share("cache_hits", "decisions"),
        "false_hit_rate": session.share("false_hits", "cache_hits"),
        "stale_grasp_rate": session.share("stale_grasps", "episodes"),
        "empty_grasp_rate": session.share("empty_grasps", "episodes"),
        "success_rate": session.share("successes", "episodes"),
        "ms_per_step": session.metrics()["ms_per_step"],
    }


def cache(threads: int, episodes: int = 100) -> Metrics:
    """Time the action cache on a repeated layout, and count its hits and false hits."""
    kinds = {"off": _OFF, "checked": _ON, "unchecked": _ON | {"semantic_verify": False}}
    runners = {name: load_policy(POLICY, motion_cache=kind) for name, kind in kinds.items()}
    rows = {
        k: v.metrics()
        for k, v in take_turns("pick", runners, 2 * episodes, layout="repeated").items()
    }
    metrics: Metrics = {}
    for name in ("unchecked", "checked"):
        metrics[f"{name}_times_no_cache"] = rows["off"]["ms_per_step"] / rows[name]["ms_per_step"]
    for name, row in rows.items():
        metrics |= _named(name, {key: row[key] for key in ("success_rate", "ms_per_step")})
    metrics |= _named("calm", replays(_ON, None, episodes))
    for disturbance, name in product(("object_moved", "object_removed"), ("checked", "unchecked")):
        metrics |= _named(f"{disturbance}_{name}", replays(kinds[name], disturbance, episodes))
    return metrics
