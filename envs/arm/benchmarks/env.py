"""The benchmarks of the arm's envs. docs/benchmarks.md gives their methods and results."""

from contextlib import closing
from functools import partial

import numpy as np
from mujoco.batch import Batch

from simgym.benchmarks.measuring import Metrics, Stopwatch, with_osmesa

from ..env import ArmConveyor, ArmPick, ArmSort, ArmTask
from ..rendering.cameras import NAMES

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


def jittering(threads: int, envs: int = 64, steps: int = 400) -> Metrics:
    """Time the pixel env against the state env where physics is cheapest: under small random
    actions, which touch nothing."""
    metrics: Metrics = {"num_envs": envs}
    for name, task in TASKS.items():
        sides = {obs: task(envs, obs=obs, num_threads=threads) for obs in ("state", "pixels")}
        watch, random = Stopwatch(), np.random.default_rng(0)
        for env in sides.values():
            env.reset(seed=0)
        for _ in watch.turns(_WARM_UP + steps, _WARM_UP, f"Stepping {task.__name__}"):
            actions = random.uniform(-0.1, 0.1, sides["state"].last_action.shape)
            for obs, env in sides.items():
                watch.step(obs, env, actions)
        rates = watch.rates()
        metrics |= {f"{name}_{obs}_steps_per_second": rate for obs, rate in rates.items()}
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
    watch = Stopwatch()
    for _ in watch.turns(_WARM_UP + steps, _WARM_UP, f"Stepping {task.__name__}"):
        actions, bare.state[:] = state.expert_action(), state.physics.state
        for name, values in state.physics.expanded.items():
            bare.expand(name)[:] = values
        ids = watch.step("state", state, actions)
        watch.step("pixels", pixels, actions)
        roll_out = partial(bare.rollout, record=(), ids=ids)
        watch.time("bare", len(ids), roll_out, state.physics.substeps, state.targets)
        if not all(
            np.array_equal(q[ids], state.qpos[ids]) for q in (bare.bind("qpos"), pixels.qpos)
        ):
            raise RuntimeError("The three did not simulate the same steps.")
    return watch.rates()


def rendering(threads: int) -> Metrics:
    """Time the ray caster against MuJoCo's renderer on OSMesa, where that is installed."""
    if (metrics := with_osmesa(image_rates, threads)) is None:
        return image_rates(threads, ("raycast",))
    ratio = metrics["raycast_images_per_second"] / metrics["mujoco_images_per_second"]
    return metrics | {"times_mujoco": ratio}


def image_rates(threads: int, renderers: tuple[str, ...] = ("raycast", "mujoco")) -> Metrics:
    """Return each renderer's images a second, in the same states of the expert's episodes."""
    watch, ids = Stopwatch(), np.arange(16)
    for renderer in renderers:
        with closing(ArmPick(len(ids), renderer=renderer, num_threads=threads)) as env:
            env.reset(seed=0)
            assert env.cameras
            for _ in range(40):
                env.step(env.expert_action())
                watch.time(renderer, len(ids) * len(NAMES), env.cameras.render, ids)
    return {f"{renderer}_images_per_second": rate for renderer, rate in watch.rates().items()}
