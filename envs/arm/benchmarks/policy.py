"""The think/act policy's benchmarks. docs/benchmarks.md gives their methods and figures."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import accumulate, product
from typing import Any

import numpy as np
import torch

from simgym.benchmarks.measuring import Figures
from simgym.devices import torch_threads
from simgym.envs.arm.env import ArmTask
from simgym.evaluation.evaluator import Evaluator
from simgym.latency.delays import DecisionLog, Latency, percentiles
from simgym.output.progress import track
from simgym.policies.runner import Runner
from simgym.policies.thinkact.settings import DRAFTS
from simgym.runs.loading import RUNTIMES, load_policy
from simgym.utils.arrays import Array
from simgym.utils.envs import AnyVectorEnv

from .env import TASKS

POLICY = "arm"
EPISODES = {"pick": 40, "sort": 12, "conveyor": 40}
"""Enough for over 200 decisions."""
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


class Session:
    """One robot's episodes with one policy, and the record of its decisions."""

    def __init__(self, env: ArmTask, runner: Runner) -> None:
        self.env, self.runner = env, runner
        self.forget()

    def forget(self) -> None:
        self.log = self.runner.log = DecisionLog()
        self.totals = self.log.counts

    def play(self, seed: int) -> None:
        env, runner = self.env, self.runner
        obs, info = env.reset(seed=seed)
        runner.reset()
        ended, first = False, runner.decisions
        while not ended:
            before = runner.decisions
            actions = runner.act(obs)
            self.watch(runner.decisions > before, actions[0])
            obs, _, terminated, truncated, info = env.step(actions)
            ended = bool(terminated[0] or truncated[0])
        success = int(info["is_success"][0])
        self.totals.update(episodes=1, successes=success, decisions=runner.decisions - first)

    def watch(self, decided: bool, action: Array) -> None:
        """Called before each step, for a subclass to count more."""

    def share(self, part: str, whole: str) -> float:
        return self.totals[part] / max(self.totals[whole], 1)

    def figures(self) -> Figures:
        log = self.log
        return {
            "success_rate": self.share("successes", "episodes"),
            "ms_per_step": sum(log.measured) / log.steps,
            **{f"{name}_ms": value for name, value in percentiles(log.measured).items()},
            "think_share": self.share("thoughts", "decisions"),
            "reasoning_length": self.share("reasoning_steps", "thoughts"),
        }


def take_turns(
    env: ArmTask, runners: Mapping[str, Runner], episodes: int, threads: int = 1
) -> dict[str, Session]:
    """The policies play the same scenes in turn, after one to warm up."""
    sessions = {name: Session(env, runner) for name, runner in runners.items()}
    with torch_threads(threads):
        for seed, session in track(
            list(product(range(episodes + 1), sessions.values())), "Playing"
        ):
            session.play(seed)
            if not seed:
                session.forget()
    return sessions


def _named(prefix: str, figures: Figures) -> Figures:
    return {f"{prefix}_{name}": value for name, value in figures.items()}


def thinking(
    threads: int, runtimes: Sequence[str] = RUNTIMES, episodes: Mapping[str, int] = EPISODES
) -> Figures:
    """The policy's time a step in fast mode against `BASELINES`, within each runtime.

    ONNX Runtime has only the first, since each takes an export of its own.
    """
    ratios: Figures = {}
    figures: Figures = {}
    for runtime in runtimes:
        own: dict[str, Any] = {"threads": threads} if runtime == "onnx" else {}
        against = list(BASELINES)[: 1 if runtime == "onnx" else None]
        modes: dict[str, Any] = {"fast": {}} | {name: BASELINES[name] for name in against}
        runners = {name: load_policy(POLICY, runtime, **own, **modes[name]) for name in modes}
        for task, count in episodes.items():
            with closing(TASKS[task](1, num_threads=1)) as env:
                sessions = take_turns(env, runners, count, threads)
            rows = {name: session.figures() for name, session in sessions.items()}
            for name in against:
                ratio = rows[name]["ms_per_step"] / rows["fast"]["ms_per_step"]
                ratios[f"{runtime}_{task}_times_{name}"] = ratio
            for name, row in rows.items():
                figures |= _named(f"{runtime}_{task}_{name}", row)
    return ratios | figures


def techniques(threads: int, episodes: int = 40) -> Figures:
    """Fast mode's techniques, added one by one, on Sort."""
    runners = {name: load_policy(POLICY, **changes) for name, changes in TECHNIQUES.items()}
    figures: Figures = {}
    with closing(TASKS["sort"](1, num_threads=1)) as env:
        for name, session in take_turns(env, runners, episodes).items():
            stages = session.log.timing()["stages_ms"]
            row = session.figures() | {f"{stage}_mean_ms": t["mean"] for stage, t in stages.items()}
            row["hit_rate"] = session.share("cache_hits", "decisions")
            row["acceptance_rate"] = session.share("accepted_tokens", "drafted_tokens")
            figures |= _named(name, row | {"memory_mb": _memory(session) / 1e6})
    return figures


def _memory(session: Session) -> int:
    """The most bytes of tensors at once in a decision that thinks, plus the action cache's."""
    runner = session.runner
    cached: int = sum(cache.nbytes for cache in runner.policy.caches)  # type: ignore[attr-defined]
    obs, _ = session.env.reset(seed=0)
    runner.reset()
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        runner.act(obs)
    events = [one for one in profile.kineto_results.events() if one.name() == "[memory]"]
    changes = (one.nbytes() for one in sorted(events, key=lambda one: one.start_ns()))
    return int(max(accumulate(changes))) + cached


def drafts(threads: int, episodes: int = EPISODES["sort"]) -> Figures:
    """Speculative decoding with each draft model and length, against plain decoding."""
    variants: dict[str, dict[str, Any]] = {"none": _OFF}
    for size, length in product(DRAFTS, (2, 5, 8)):
        variants[f"{size}_{length}"] = {**_ON, "draft_model_size": size, "draft_tokens": length}
    variants["small_5_lenient"] = {**_ON, "fallback_threshold": 0.3}
    runners = {k: load_policy(POLICY, **_TEXT, speculative_decoding=v) for k, v in variants.items()}
    with closing(TASKS["sort"](1, num_threads=1)) as env:
        sessions = take_turns(env, runners, episodes)
    figures: Figures = {}
    for name, session in sessions.items():
        ms = sum(session.log.stages["reason"]) / session.totals["reasoning_steps"]
        figures[f"{name}_ms_per_token"] = ms
        figures[f"{name}_speedup"] = figures["none_ms_per_token"] / ms
        figures[f"{name}_acceptance_rate"] = session.share("accepted_tokens", "drafted_tokens")
    return figures


def latency(
    threads: int, episodes: int = 100, delays_ms: Sequence[int] = (150, 300, 600, 1200)
) -> Figures:
    """Success on Conveyor of fast mode and of compressed text. One factor scales the measured times
    of both, so that the text's median is each of `delays_ms`."""
    modes: dict[str, dict[str, Any]] = {"compressed_text": BASELINES["compressed_text"], "fast": {}}
    with closing(TASKS["conveyor"](1, num_threads=1)) as env:
        runner = load_policy(POLICY, **modes["compressed_text"])
        (text,) = take_turns(env, {"": runner}, min(episodes, 20)).values()
    figures: Figures = {}
    for ms in delays_ms:
        delay = Latency(factor=ms / float(np.median(text.log.measured)))
        evaluator = Evaluator("simgym/ArmConveyor-v0", {"num_threads": 1}, episodes, delay)
        with closing(evaluator), torch_threads(1):
            for mode, changes in modes.items():
                result = evaluator.score(partial(_loaded, changes), seed=1)
                figures[f"at_{ms}_ms_{mode}_success_rate"] = result["success_rate"]
                figures[f"at_{ms}_ms_{mode}_delay_p50_ms"] = result["delay_ms"]["p50"]
    return figures


def _loaded(changes: Mapping[str, Any], env: AnyVectorEnv) -> Runner:
    return load_policy(POLICY, env=env, **changes)
