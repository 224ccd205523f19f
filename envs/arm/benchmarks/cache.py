"""How often the action cache answers, and how often wrongly."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np

from simgym.benchmarks.measuring import Figures
from simgym.devices import torch_threads
from simgym.envs.arm.benchmarks import policy as policy_benchmarks
from simgym.envs.arm.env import ArmPick
from simgym.envs.arm.metrics import METRICS
from simgym.output.progress import track
from simgym.runs.loading import load_policy
from simgym.utils.arrays import Array

from .policy import Session

_MOVED = 0.03
_SWEEP: dict[str, dict[str, float]] = {
    "default": {},
    **{f"threshold_{value}": {"similarity_threshold": value} for value in (0.3, 0.9, 0.97)},
    **{f"ttl_{value}": {"ttl_seconds": value} for value in (5, 60)},
}


class CacheSession(Session):
    """A hit is false if the target that it was made for is gone, or lies over 3 cm away. A stale
    grasp is a false hit's chunk closing the gripper."""

    def play(self, seed: int) -> None:
        self._false = self._grasped = False
        super().play(seed)
        empty = self.env.statistics.metrics[0, METRICS.index("empty_grasps")] > 0
        self.totals.update(stale_grasps=int(self._grasped), empty_grasps=int(empty))

    def watch(self, decided: bool, action: Array) -> None:
        if decided:
            self._false, decision = False, self.runner.policy.details
            if decision["cache_hit"][0]:
                truth = self.env.labels()
                gap = np.linalg.norm(decision["waypoints"][0, 1] - truth["waypoints"][0, 1])
                self._false = bool(gap > _MOVED and not truth["held"][0])
            self.totals["false_hits"] += self._false
        self._grasped |= self._false and action[-1] > 0.5


def replays(cache: Mapping[str, Any], disturbance: str | None, episodes: int) -> Figures:
    """One robot's consecutive episodes of Pick on the repeated layout, from an empty cache."""
    runner = load_policy(policy_benchmarks.POLICY, motion_cache={"enabled": True, **cache})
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
        "ms_per_step": session.figures()["ms_per_step"],
    }


def cache(threads: int, episodes: int = 200) -> Figures:
    """Hits and false hits of the action cache, by threshold and lifetime, checked and not."""
    runs: dict[str, tuple[dict[str, Any], str | None]] = {}
    for name, changes in (_SWEEP | {"off": {"enabled": False}}).items():
        runs[f"{name}_calm"] = changes, None
        for disturbance in ("moved", "removed")[: 1 + (name in ("default", "off"))]:
            runs[f"{name}_{disturbance}"] = changes, f"object_{disturbance}"
            if name != "off":
                unchecked = changes | {"semantic_verify": False}
                runs[f"{name}_{disturbance}_unchecked"] = unchecked, f"object_{disturbance}"
    return {
        f"{name}_{key}": value
        for name, run in runs.items()
        for key, value in replays(*run, episodes).items()
    }
