"""Scoring a policy's plans in the states that the expert or the log drives through."""

from contextlib import closing
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from simgym.errors import UserError
from simgym.evaluation import MAX_BATCH
from simgym.policies.runner import Runner

from .env import Drive
from .metrics import open_loop_metrics
from .tracking import WAYPOINT_SCALE, WAYPOINTS


def evaluate_open_loop(
    policy: Runner, episodes: int = 100, seed: int = 0, **settings: Any
) -> dict[str, float]:
    """The open-loop metrics over every step of `episodes`, and the number of `plans`.

    The truth is the expert's plan in a generated scene. In a recording it is the log, so only
    steps with 5 s of it left count.
    """
    settings = {"action": "trajectory", "expert": "log"} | policy.env_kwargs | settings
    if settings["action"] != "trajectory" or episodes < 1:
        raise UserError("Open-loop scores need a policy with action=trajectory, and an episode.")
    rows, seeds = [], np.random.default_rng(seed)
    count = min(episodes, MAX_BATCH)
    with closing(Drive(count, autoreset_mode=AutoresetMode.DISABLED, **settings)) as env:
        for done in range(0, episodes, count):
            obs, _ = env.reset(seed=int(seeds.integers(2**31)))
            policy.reset()
            live, generated = np.arange(count) < episodes - done, np.equal(env.ego_id, "")
            while live.any():
                labels, plans = env.labels(), policy.act(obs).reshape(count, -1, 2) * WAYPOINT_SCALE
                known = live & (generated | (labels["logged"] == WAYPOINTS))
                rows.append((plans[known], labels["trajectory"][known], env.pose[known, 3]))
                obs, _, terminated, truncated, _ = env.step(labels["action"])
                live &= ~(terminated | truncated)
    plans, truths, speeds = map(np.concatenate, zip(*rows, strict=True))
    if not len(plans):
        raise UserError("No ego of these recordings has the 5 s of log that a plan is scored on.")
    return open_loop_metrics(plans, truths, speeds) | {"plans": len(plans)}
