"""The speed of the driving env. docs/benchmarks.md gives their methods and figures."""

import json
import tempfile
from collections.abc import Callable, Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from simgym.benchmarks.measuring import Metrics, Stopwatch
from simgym.benchmarks.stress import growth
from simgym.output.progress import say

from ..env import Drive

VEHICLES, NUM_ENVS, CAMERA_ENVS = 20, 256, 64
_ROUNDS, _SCENE_ENVS = 5, 64

Stepper = Callable[[Stopwatch, str], None]
"""Takes some steps, and times them as the given side's."""


def stepping(threads: int) -> Metrics:
    """Measure steps a second with 20 other cars at 10 Hz, against highway-env, each on one core.

    One env against one comes first. The batches' ratios are against that one env too.
    """
    steppers = {
        "single_state": own_stepper(1, 2000, obs="state"),
        "state": own_stepper(NUM_ENVS, 400, obs="state"),
        "camera": own_stepper(CAMERA_ENVS, 150),
        f"state_{threads}_threads": own_stepper(
            4 * NUM_ENVS, 150, obs="state", num_threads=threads
        ),
        f"camera_{threads}_threads": own_stepper(CAMERA_ENVS, 150, num_threads=threads),
    }
    if find_spec("highway_env"):
        steppers["highway_env"] = _highway_env(200)
    else:
        say("highway-env is not installed, so there is no baseline: pip install 'simgym[bench]'")
    rates = rates_of(steppers)
    figures: Metrics = {}
    if baseline := rates.get("highway_env"):
        figures = {
            "one_env_times_one_highway_env": rates["single_state"] / baseline,
            f"state_{NUM_ENVS}_envs_times_one_highway_env": rates["state"] / baseline,
            f"camera_{CAMERA_ENVS}_envs_times_one_highway_env": rates["camera"] / baseline,
        }
    return figures | {f"{name}_steps_per_second": rate for name, rate in rates.items()}


def scaling(threads: int) -> Metrics:
    """Measure the microseconds that a step takes with 20 to 200 road users, on one core."""
    counts = (20, 50, 100, 200)
    rates = rates_of(
        {str(n): own_stepper(NUM_ENVS, 200, obs="state", vehicles=n - 1) for n in counts}
    )
    times = np.array([1e6 / rate for rate in rates.values()])
    figures = {f"{n}_users_us": float(us) for n, us in zip(counts, times, strict=True)}
    return figures | {"exponent": float(np.polyfit(np.log(counts), np.log(times), 1)[0])}


def many_scenes(threads: int) -> Metrics:
    """Measure the time and memory to make and step 64 envs on 1,000 recordings, against 100."""
    random, sizes = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as root:
        for count in (100, 1000):
            (folder := Path(root, str(count))).mkdir()
            for number in range(count):
                (folder / f"{number}.json").write_text(json.dumps(_highway_recording(random)))
            settings = {"scenes": str(folder), "obs": "state", "num_threads": threads}
            sizes.append(settings | {"num_envs": _SCENE_ENVS})
        return growth("simgym/Drive-v0", *sizes)


def _highway_recording(random: np.random.Generator) -> dict[str, Any]:
    """Nine seconds of twelve cars on three straight lanes, as GPUDrive's JSON."""

    def line(xs: Iterable[float], y: float) -> list[dict[str, float]]:
        return [{"x": round(x, 2), "y": y} for x in xs]

    lanes, times = (0.0, 3.5, 7.0), np.arange(91) / 10
    car = {"type": "vehicle", "length": 4.5, "width": 1.85, "height": 1.5}
    car |= {"heading": [0.0] * len(times), "valid": [True] * len(times)}
    speeds = random.uniform(8, 15, len(lanes))
    tracks = [
        line(start + speed * times, y)
        for y, speed in zip(lanes, speeds, strict=True)
        for start in (10, 40, 70, 100)
    ]
    lines = [*(("lane", 2, y) for y in lanes), ("road_edge", 15, -2.2), ("road_edge", 15, 9.2)]
    return {
        "objects": [car | {"id": n, "position": track} for n, track in enumerate(tracks)],
        "roads": [
            {
                "id": n,
                "type": kind,
                "map_element_id": element,
                "geometry": line(range(0, 300, 5), y),
            }
            for n, (kind, element, y) in enumerate(lines)
        ],
    }


def rates_of(steppers: Mapping[str, Stepper]) -> Metrics:
    """Return the steps a second of sides that take turns."""
    watch = Stopwatch()
    for _ in watch.turns(1 + _ROUNDS, 1, "Stepping"):
        for side, step in steppers.items():
            step(watch, side)
    return watch.rates()


def own_stepper(num_envs: int, steps: int, **settings: Any) -> Stepper:
    """The expert drives, untimed. Resets are timed, and do not count as steps."""
    usual = {"scenes": "multilane", "vehicles": VEHICLES, "num_threads": 1}
    env = Drive(num_envs, **usual | settings)  # type: ignore[arg-type]
    env.reset(seed=0)

    def step(watch: Stopwatch, side: str) -> None:
        for _ in range(steps):
            watch.step(side, env, env.expert_action())

    return step


def _highway_env(steps: int) -> Stepper:
    """It keeps its lane and speed, and has its default observation. Its resets are not timed."""
    config = {"simulation_frequency": 10, "policy_frequency": 10, "vehicles_count": VEHICLES}
    env = gym.make("highway_env:highway-v0", config=config).unwrapped
    env.reset(seed=0)

    def step(watch: Stopwatch, side: str) -> None:
        for _ in range(steps):
            _, _, terminated, truncated, _ = watch.time(side, 1, env.step, 1)
            if terminated or truncated:
                env.reset()

    return step
