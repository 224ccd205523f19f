"""The speed of driving with several learners. docs/benchmarks.md gives the method and figures."""

from typing import Any

import gymnasium as gym
import numpy as np

import simgym
from simgym.benchmarks.measuring import Metrics, Stopwatch
from simgym.utils.arrays import Array

from ..agents.env import DriveAgents
from ..agents.follower import RouteFollower
from ..towns.drawn import MAPS, drawn_town
from .env import NUM_ENVS, VEHICLES, Stepper, own_stepper, rates_of

AGENTS = 32
_TASK, _TOWN = "simgym/Drive-v0", "boulevard"


def stepping(threads: int, steps: int = 300) -> Metrics:
    """Measure agent steps a second with 32 cars a scene, against one ego's steps, on one core."""
    for number in range(MAPS):  # A map is made once a process, as a file is read once.
        drawn_town(_TOWN, number)
    figures: Metrics = {}
    for scenes in ("multilane", _TOWN):
        ego = {"obs": "state", "scenes": scenes, "vehicles": VEHICLES, "num_threads": 1}
        agents = {"scenes": scenes, "agents": AGENTS, "num_threads": 1}
        rates = rates_of(
            {
                "ego_single": _single(5 * steps, ego),
                "agents_single": _parallel(2 * steps, agents),
                "ego_batch": own_stepper(NUM_ENVS, steps, **ego),
                "agents_batch": _batch(steps, agents),
            }
        )
        figures |= {f"{scenes}_{side}_steps_per_second": rate for side, rate in rates.items()}
        for form in ("single", "batch"):
            figures[f"{scenes}_{form}_times_one_ego"] = (
                rates[f"agents_{form}"] / rates[f"ego_{form}"]
            )
    return figures


def _single(steps: int, settings: dict[str, Any]) -> Stepper:
    """The expert drives, untimed. As on every side, resets are timed and count as no steps."""
    env: Any = gym.make(_TASK, **settings).unwrapped
    env.reset(seed=0)

    def step(watch: Stopwatch, side: str) -> None:
        for _ in range(steps):
            if any(watch.time(side, 1, env.step, env.expert_action())[2:4]):
                watch.time(side, 0, env.reset)

    return step


def _follow(env: DriveAgents, road: Array) -> Array:
    follower = RouteFollower(env.single_observation_space, env.single_action_space)
    return follower.decide({"road": road}, np.zeros(len(road)))[:, 0]


def _parallel(steps: int, settings: dict[str, Any]) -> Stepper:
    """Only the cars that are still driving count."""
    env: Any = simgym.make_parallel_env(_TASK, **settings)
    env.reset(seed=0)

    def step(watch: Stopwatch, side: str) -> None:
        taken = 0
        while taken < steps:
            obs = watch.time(side, 0, env.reset)[0]
            while names := env.agents:
                actions = _follow(env.batch, np.stack([obs[name]["road"] for name in names]))
                given = dict(zip(names, actions, strict=True))
                obs, taken = watch.time(side, len(names), env.step, given)[0], taken + 1

    return step


def _batch(steps: int, settings: dict[str, Any]) -> Stepper:
    env = DriveAgents(NUM_ENVS, **settings)
    obs: Any = env.reset(seed=0)[0]

    def step(watch: Stopwatch, side: str) -> None:
        nonlocal obs
        for _ in range(steps):
            obs, *_, info = watch.time(side, 0, env.step, _follow(env, obs["road"]))
            watch.totals[side][0] += info["_is_success"].sum()

    return step
