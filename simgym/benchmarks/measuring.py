"""Finding benchmarks, and the measurements that tasks' benchmarks share."""

import contextlib
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes.util import find_library
from functools import partial
from importlib.metadata import version
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import psutil

from simgym.errors import UserError, unknown
from simgym.latency.delays import percentiles
from simgym.output.progress import bar, say, track
from simgym.registry import BENCHMARKS, ENVS, resolve
from simgym.utils.arrays import Array
from simgym.utils.threads import available_threads

Metrics = dict[str, float]
Benchmark = Callable[[int], Metrics]
"""Takes the number of threads. Its like-for-like metric comes first, and a ratio's key names its
baseline."""


def select_benchmarks(names: Sequence[str] = ()) -> dict[str, Benchmark]:
    """Find benchmarks by name, or by its first word, such as `humanoid`. No names means all."""
    known = {name: at for task in ENVS.values() for name, at in resolve(task).benchmarks.items()}
    known |= BENCHMARKS
    chosen = {} if names else known
    for name in names:
        matches = {key: at for key, at in known.items() if name in (key, key.partition("-")[0])}
        if not matches:
            raise unknown("benchmark", name, known)
        chosen |= matches
    return {name: resolve(at) for name, at in chosen.items()}


def describe_machine() -> dict[str, Any]:
    """Describe the hardware, the system and the versions of the libraries that matter to speed."""
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        processor = next(line for line in lines if "model name" in line).partition(": ")[2]
    names = ("simgym", "mujoco", "torch", "gymnasium", "onnxruntime")
    libraries = {name: version(name) for name in names}
    memory = round(psutil.virtual_memory().total / 2**30)
    system = {"system": platform.system(), "python": platform.python_version()}
    hardware = {"processor": processor, "cores": available_threads(), "memory_gib": memory}
    return hardware | system | libraries


class Stopwatch:
    """Measures the rates of several sides. They take turns, so that a change in the machine's
    speed meets them all."""

    def __init__(self) -> None:
        self.totals: dict[str, Array] = defaultdict(lambda: np.zeros(2))
        """Each side's count of work, and its seconds."""

    def turns(self, count: int, warm_up: int, description: str) -> Iterator[int]:
        """Count up to `count`, and forget what was measured in the first `warm_up` turns."""
        for turn in track(range(count), description):
            if turn == warm_up:
                self.totals.clear()
            yield turn

    def time(self, side: str, count: int, work: Callable[..., Any], *arguments: Any) -> Any:
        """Time a call that does `count` units of work, and return its result."""
        start = time.perf_counter()
        result = work(*arguments)
        seconds = time.perf_counter() - start
        self.totals[side] += count, seconds
        return result

    def step(self, side: str, env: Any, actions: Array) -> Array:
        """Time a step of a batch, and return the envs that took it. An env that only resets is
        timed, but not counted."""
        stepped = np.flatnonzero(self.time(side, 0, env.step, actions)[4]["_is_success"])
        self.totals[side][0] += len(stepped)
        return stepped

    def rates(self) -> Metrics:
        """Return each side's units of work a second."""
        return {side: float(count / seconds) for side, (count, seconds) in self.totals.items()}


def time_calls(
    calls: Mapping[str, Callable[[int], object]], count: int, rounds: int = 3
) -> Metrics:
    """Time each function in `rounds` rounds of `count` calls, and return percentiles in ms.

    A function gets the number of its call. The first ten of all warm it up, and are not timed.
    """
    times: dict[str, list[float]] = {name: [] for name in calls}
    for turn in track(range(rounds), "Timing decisions"):
        for name, call in calls.items():
            for number in range(turn * count + 10 * bool(turn), (turn + 1) * count + 10):
                start = time.perf_counter()
                call(number)
                times[name].append(1000 * (time.perf_counter() - start))
    return {
        f"{name}_{key}_ms": value
        for name, taken in times.items()
        for key, value in percentiles(taken[10:]).items()
    }


def with_osmesa(measure: Callable[[int], Metrics], threads: int) -> Metrics | None:
    """Call `measure` in a new process whose MuJoCo draws on OSMesa, which it chooses as it is
    imported. Return `None` if that is not installed."""
    if not find_library("OSMesa"):
        say("OSMesa is not installed, so there is nothing to compare simgym's camera with.")
        return None
    call = f"json.dumps(module.{measure.__name__}({threads}))"
    code = f"import json, {measure.__module__} as module; print({call})"
    options = {"MUJOCO_GL": "osmesa", "PYOPENGL_PLATFORM": "osmesa", "LP_NUM_THREADS": str(threads)}
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | options, capture_output=True, text=True
    )
    if done.returncode:
        raise UserError(
            "MuJoCo's renderer failed. It needs OSMesa: on Debian, `apt install libosmesa6`.\n"
            + done.stderr.strip().rpartition("\n")[2]
        )
    metrics: Metrics = json.loads(done.stdout.splitlines()[-1])
    return metrics


def gymnasium_rate(env_id: str, count: int, processes: bool = False, seconds: float = 3.0) -> float:
    """Measure the steps a second of `count` Gymnasium envs under random actions, with `processes`
    each in its own. One env here is stepped with no vector env around it."""
    makers, alone = [partial(gym.make, env_id)] * count, count == 1 and not processes
    env: Any
    if processes:
        env = gym.vector.AsyncVectorEnv(makers, context="spawn")
    else:
        env = makers[0]() if alone else gym.vector.SyncVectorEnv(makers)
    with contextlib.closing(env), bar(f"Stepping {env_id}") as update:
        env.reset(seed=0)
        env.action_space.seed(0)
        actions = cycle([env.action_space.sample() for _ in range(500)])
        turn, steps, start = max(500 // count, 1), 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            update(elapsed / seconds, "")
            for action in islice(actions, turn):
                _, _, terminated, truncated, _ = env.step(action)
                if alone and (terminated or truncated):
                    env.reset()
            steps += turn * count
    return steps / elapsed


def sb3_ppo_rate(env: gym.Env[Any, Any], threads: int, updates: int = 4) -> float:
    """Measure the steps a second of SB3's PPO with its defaults, after an update to warm up."""
    from stable_baselines3 import PPO

    from simgym.devices import torch_threads

    with contextlib.closing(env), torch_threads(threads), bar("Training SB3's PPO") as update:
        model = PPO("MultiInputPolicy", env, seed=0, device="cpu")
        model.learn(model.n_steps)
        update(1 / (updates + 1), "")
        start = time.perf_counter()
        model.learn(updates * model.n_steps, reset_num_timesteps=False)
        return updates * model.n_steps / (time.perf_counter() - start)


def time_to_success(name: str, overrides: Sequence[str], seed: int) -> Metrics:
    """Train until `trainer.stop_at_success` or the budget's end, and say what was reached when."""
    from simgym.runs.checkpoint import SCORES, Checkpoint
    from simgym.runs.experiment_files import load_experiment
    from simgym.runs.folder import RunFolder
    from simgym.training.launch import run_experiment

    with tempfile.TemporaryDirectory() as path:
        folder = RunFolder(Path(path))
        result = run_experiment(load_experiment(name, overrides, seed), folder)
        best = json.loads((Checkpoint.find(folder.best).folder / SCORES).read_text())
    return {
        "seconds": result["training_seconds"],
        "steps": result["steps"],
        "success_rate": best["success_rate"],
    }


def time_experiment(
    name: str, overrides: Sequence[str], launcher: Sequence[str] = ()
) -> tuple[float, float]:
    """Run `simgym train` in a new process, after Python's arguments `launcher`. Return its steps a
    second, from its first update to its last, and the peak memory of the whole command in GB."""
    from simgym.output.tensorboard import read_scalars

    with tempfile.TemporaryDirectory() as folder:
        peak = run_command(["train", name, "--out", folder, *overrides], launcher, children=True)
        steps, seconds = read_scalars(Path(folder), ["time/seconds"])["time/seconds"]
    return float(np.ptp(steps) / np.ptp(seconds)), peak / 1e9


def run_command(
    arguments: list[str], launcher: Sequence[str] = (), children: bool = False, mapped: bool = True
) -> int:
    """Run `simgym` in a new process, and return its peak memory in bytes, with that of its
    `children` if asked. Without `mapped`, files that it has mapped do not count, on Linux."""
    command, peak = [sys.executable, *launcher, "-m", "simgym", *arguments], 0
    with bar(f"Running {arguments[0]} {arguments[1]}"), tempfile.TemporaryFile("w+") as log:
        with psutil.Popen(command, stdout=log, stderr=log) as process:
            while process.poll() is None:
                with contextlib.suppress(psutil.Error):
                    family = [process, *(process.children(recursive=True) if children else ())]
                    uses = [member.memory_info() for member in family]
                    files = 0 if mapped else sum(getattr(one, "shared", 0) for one in uses)
                    peak = max(peak, sum(one.rss for one in uses) - files)
                time.sleep(0.25 if children else 0.01)  # listing the children takes processor time
        if process.returncode:
            log.seek(0)
            raise UserError(f"The benchmark's `simgym {arguments[0]}` failed:\n{log.read()}")
    return peak
