"""Envs that run for long, and envs of ten times the usual size."""

import os
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from multiprocessing import get_context
from typing import Any

import numpy as np
import psutil

from simgym.batched import BatchedEnv
from simgym.benchmarks.measuring import Metrics
from simgym.disturbances.choice import fitting
from simgym.output.progress import bar, track
from simgym.registry import ENVS, resolve

_NUM_ENVS = 128
_SIZED_STEPS = 5


def endurance(threads: int, env_ids: Sequence[str] = (), steps: int = 1_000_000) -> Metrics:
    """Step each env under all its disturbances, and count NaN, divergences and memory growth."""
    metrics: Metrics = {}
    for env_id in env_ids or ENVS:
        task = resolve(ENVS[env_id])
        names = fitting(task().disturbance_suite.world)
        everything = {name: {"level": 1, "vary": True} for name in names}
        with closing(task(_NUM_ENVS, disturbances=everything, num_threads=threads)) as env:
            own = _endure(env, steps) | {"disturbances": len(names)}
        metrics |= {f"{env_id}_{key}": value for key, value in own.items()}
    return metrics


def _endure(env: BatchedEnv, steps: int) -> Metrics:
    """Any expert drives half of the envs, and the others act at random, gently to wildly."""
    random, process = np.random.default_rng(0), psutil.Process()
    wildness = np.linspace(0, 1, env.num_envs)[:, None]
    guided = "action" in env.label_spec
    env.reset(seed=0)
    taken, episodes, unsound, memory = 0, 0, 0, []
    with bar(f"Stepping {type(env).__name__}") as update:
        while taken < steps:
            actions = wildness * random.normal(size=env.last_action.shape)
            if guided:
                actions[::2] = env.expert_action()[::2]
            obs, reward, terminated, truncated, info = env.step(actions)
            assert isinstance(obs, dict)
            arrays = [reward, *obs.values(), *info["metrics"].values()]
            unsound += sum(int((~np.isfinite(a)).sum()) for a in arrays if a.dtype.kind == "f")
            taken += int(info["_is_success"].sum())
            episodes += int((terminated | truncated).sum())
            memory.append(process.memory_info().rss / 1e6)
            update(taken / steps, "")
    _, early, *_, late = map(np.median, np.array_split(memory, 10))
    counts = {"episodes": episodes, "not_finite": unsound, "divergences": env.divergences}
    return counts | {"memory_growth_mb": float(late - early)}


def many_envs(threads: int) -> Metrics:
    """Measure the time and memory to make, reset and step 10,000 envs of each task, and 1,000."""
    metrics: Metrics = {}
    for env_id in track(list(ENVS), "Making many envs"):
        sizes = [{"num_envs": count, "num_threads": threads} for count in (1_000, 10_000)]
        metrics |= {f"{env_id}_{key}": value for key, value in growth(env_id, *sizes).items()}
    return metrics


def growth(env_id: str, usual: Mapping[str, Any], large: Mapping[str, Any]) -> Metrics:
    """Measure an env's time and memory under each of two settings, in a new process each."""
    costs = []
    for settings in (usual, large):
        with tempfile.TemporaryDirectory() as cache:
            costs.append(cost_alone(env_id, settings, cache))
    return {
        f"{name}_{key}": float(value)
        for name, (small, big) in zip(("seconds", "mb"), np.transpose(costs), strict=True)
        for key, value in (("usual", small), ("large", big), ("ratio", big / small))
    }


def cost_alone(env_id: str, settings: Mapping[str, Any], cache: str) -> tuple[float, float]:
    """Make, reset and step an env in a new process, with the cache folder `cache`. Return the
    seconds, and the most MB, with its children's, beyond those after running one plain env."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_cost, env_id, settings, cache).result()


def _cost(env_id: str, settings: Mapping[str, Any], cache: str) -> tuple[float, float]:
    def run(**given: Any) -> None:
        with closing(resolve(ENVS[env_id])(**given)) as env:
            env.reset(seed=0)
            for _ in range(_SIZED_STEPS):
                env.step(np.zeros(env.last_action.shape))

    def watch() -> None:
        while not done.wait(0.005):
            with suppress(psutil.Error):
                if len(sizes) % 50 == 0:  # listing the children takes processor time
                    children[:] = process.children()
                alive = (one for one in (process, *children) if one.is_running())
                sizes.append(sum(one.memory_info().rss for one in alive))

    os.environ["SIMGYM_CACHE"] = cache
    run()
    process, children, done = psutil.Process(), list[psutil.Process](), threading.Event()
    sizes, start = [process.memory_info().rss], time.perf_counter()
    threading.Thread(target=watch, daemon=True).start()
    run(**settings)
    done.set()
    return time.perf_counter() - start, (max(sizes) - sizes[0]) / 1e6
