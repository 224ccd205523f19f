"""The driving task's benchmarks. docs/benchmarks.md gives their methods and figures."""

import time
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
import numpy as np

from simgym.bench import Figures
from simgym.progress import say, track

from .env import Drive

VEHICLES, NUM_ENVS, CAMERA_ENVS = 20, 256, 64
_ROUNDS = 5

Stepper = Callable[[], tuple[int, float]]
"""Takes some steps, and gives their number and their seconds."""


def stepping(threads: int) -> Figures:
    """Steps a second with 20 other cars at 10 Hz, against highway-env, each on one core."""
    steppers = {
        "state": _own(NUM_ENVS, 400, obs="state"),
        "camera": _own(CAMERA_ENVS, 150),
        "single_state": _own(1, 2000, obs="state"),
        f"state_{threads}_threads": _own(4 * NUM_ENVS, 150, obs="state", num_threads=threads),
        f"camera_{threads}_threads": _own(CAMERA_ENVS, 150, num_threads=threads),
    }
    if find_spec("highway_env"):
        steppers["highway_env"] = _highway_env(200)
    else:
        say("highway-env is not installed, so there is no baseline: pip install 'simgym[bench]'")
    rates = _rates(steppers)
    figures = {f"{name}_steps_per_second": rate for name, rate in rates.items()}
    if baseline := rates.get("highway_env"):
        figures |= {f"{n}_times_highway_env": rates[n] / baseline for n in ("state", "camera")}
    return figures


def scaling(threads: int) -> Figures:
    """Microseconds a step with 20 to 200 road users, on one core."""
    counts = (20, 50, 100, 200)
    rates = _rates({str(n): _own(NUM_ENVS, 200, obs="state", vehicles=n - 1) for n in counts})
    times = np.array([1e6 / rate for rate in rates.values()])
    figures = {f"{n}_users_us": float(us) for n, us in zip(counts, times, strict=True)}
    return figures | {"exponent": float(np.polyfit(np.log(counts), np.log(times), 1)[0])}


def _rates(steppers: Mapping[str, Stepper]) -> Figures:
    """They take turns, so that a change in the machine's speed meets them all. The first round
    warms them up."""
    rounds = [[step() for step in steppers.values()] for _ in track(range(1 + _ROUNDS), "Stepping")]
    steps, seconds = np.sum(rounds[1:], 0).T
    return dict(zip(steppers, (steps / seconds).tolist(), strict=True))


def _own(num_envs: int, steps: int, **settings: Any) -> Stepper:
    """The expert drives, untimed. Resets are timed, and do not count as steps."""
    usual = {"scenes": "multilane", "vehicles": VEHICLES, "num_threads": 1}
    env = Drive(num_envs, **usual | settings)  # type: ignore[arg-type]
    env.reset(seed=0)

    def step() -> tuple[int, float]:
        count, seconds = 0, 0.0
        for _ in range(steps):
            actions, start = env.expert_action(), time.perf_counter()
            info = env.step(actions)[4]
            seconds += time.perf_counter() - start
            count += int(info["_is_success"].sum())
        return count, seconds

    return step


def _highway_env(steps: int) -> Stepper:
    """It keeps its lane and speed, and has its default observation. Its resets are not timed."""
    config = {"simulation_frequency": 10, "policy_frequency": 10, "vehicles_count": VEHICLES}
    env = gym.make("highway_env:highway-v0", config=config).unwrapped
    env.reset(seed=0)

    def step() -> tuple[int, float]:
        seconds = 0.0
        for _ in range(steps):
            start = time.perf_counter()
            _, _, terminated, truncated, _ = env.step(1)
            seconds += time.perf_counter() - start
            if terminated or truncated:
                env.reset()
        return steps, seconds

    return step
