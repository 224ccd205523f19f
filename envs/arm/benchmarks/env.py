"""The benchmarks of the arm's envs. docs/benchmarks.md gives their methods and results."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing
from ctypes.util import find_library

import numpy as np
from mujoco.batch import Batch

from simgym.benchmarks.measuring import Metrics
from simgym.errors import UserError
from simgym.output.progress import say, track

from ..env import ArmConveyor, ArmPick, ArmSort, ArmTask

NUM_ENVS = 256
TASKS: dict[str, type[ArmTask]] = {"pick": ArmPick, "sort": ArmSort, "conveyor": ArmConveyor}
_WARM_UP = 20


def stepping(threads: int) -> Metrics:
    """Time the state env against bare mujoco.batch, and the pixel env against the state env."""
    metrics: Metrics = {"num_envs": NUM_ENVS}
    for name, task in TASKS.items():
        rates = step_rates(task, threads)
        metrics |= {f"{name}_{kind}_steps_per_second": rate for kind, rate in rates.items()}
        metrics[f"{name}_state_share_of_bare"] = rates["state"] / rates["bare"]
        metrics[f"{name}_pixels_share_of_state"] = rates["pixels"] / rates["state"]
    return metrics


def step_rates(
    task: type[ArmTask], threads: int, envs: int = NUM_ENVS, steps: int = 200
) -> Metrics:
    """Return the steps a second of both envs and of a bare batch, at the expert's steps."""
    state, pixels = (task(envs, obs=obs, num_threads=threads) for obs in ("state", "pixels"))
    bare = Batch(state.cell.model, envs, threads)
    state.reset(seed=0)
    pixels.reset(seed=0)
    count, seconds = 0, dict.fromkeys(("bare", "state", "pixels"), 0.0)
    for step in track(range(_WARM_UP + steps), f"Stepping {task.__name__}"):
        actions, bare.state[:] = state.expert_action(), state.physics.state
        for name, values in state.physics.expanded.items():
            bare.expand(name)[:] = values
        times = [time.perf_counter()]
        info = state.step(actions)[4]
        times.append(time.perf_counter())
        pixels.step(actions)
        times.append(time.perf_counter())
        # An env that is resetting takes no step, on any side, and none is counted for it.
        ids = info["_is_success"].nonzero()[0]
        bare.rollout(state.physics.substeps, state.targets, record=(), ids=ids)
        times.append(time.perf_counter())
        if not all(
            np.array_equal(q[ids], state.qpos[ids]) for q in (bare.bind("qpos"), pixels.qpos)
        ):
            raise RuntimeError("The three did not simulate the same steps.")
        if step >= _WARM_UP:
            count += len(ids)
            for name, taken in zip(("state", "pixels", "bare"), np.diff(times), strict=True):
                seconds[name] += float(taken)
    return {name: count / taken for name, taken in seconds.items()}


def rendering(threads: int) -> Metrics:
    """Time the ray caster against MuJoCo's renderer on OSMesa, where that is installed."""
    if not find_library("OSMesa"):
        say("OSMesa is not installed, so there is nothing to compare the ray caster with.")
        return image_rates(threads, ("raycast",))
    # MuJoCo chooses its OpenGL as it is imported, so this needs a new process.
    code = f"import json, {__name__} as b; print(json.dumps(b.image_rates({threads})))"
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
    ratio = metrics["raycast_images_per_second"] / metrics["mujoco_images_per_second"]
    return metrics | {"times_mujoco": ratio}


def image_rates(
    threads: int,
    renderers: tuple[str, ...] = ("raycast", "mujoco"),
    envs: int = 16,
    steps: int = 40,
) -> Metrics:
    """Return each renderer's images a second, in the same states of the expert's episodes."""
    metrics: Metrics = {}
    for renderer in renderers:
        with closing(ArmPick(envs, renderer=renderer, num_threads=threads)) as env:
            env.reset(seed=0)
            assert env.cameras
            images, seconds = 0, 0.0
            for _ in range(steps):
                env.step(env.expert_action())
                start = time.perf_counter()
                images += envs * len(env.cameras.render(np.arange(envs)))
                seconds += time.perf_counter() - start
        metrics[f"{renderer}_images_per_second"] = images / seconds
    return metrics
