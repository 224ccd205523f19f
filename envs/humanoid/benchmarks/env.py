"""Benchmarks of stepping, training and retargeting. See docs/benchmarks.md."""

import tempfile
import time
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from mujoco.batch import Batch

from simgym.benchmarks.measuring import (
    Metrics,
    Stopwatch,
    gymnasium_rate,
    sb3_ppo_rate,
    time_experiment,
    time_to_success,
)
from simgym.benchmarks.stress import growth
from simgym.disturbances.choice import fitting
from simgym.utils.arrays import Array

from ..env import HumanoidTrack
from ..model.robot import Fidelity, load_robot
from ..motions.bvh import parse_bvh
from ..motions.generated import GENERATORS, generate
from ..motions.hints import Hints
from ..motions.retargeting.retarget import make_clip
from ..motions.synthetic import synthetic_bvh

ENV_ID = "simgym/HumanoidTrack-v0"
BASELINE = "Humanoid-v5"
NUM_ENVS = 256
SOLVED = 0.95
DISTURBANCE_LEVEL = 0.5


def stepping(threads: int, steps: int = 500) -> Metrics:
    """Time the batched env against Gymnasium's Humanoid-v5, and against bare mujoco.batch.

    `accurate` physics, in which all scores are taken, comes first. On one core, both sides have the
    same batch. On all, Humanoid-v5 has the best of one process and of a process a core.
    """
    one_core = step_rates("accurate", 1, steps // 2)[0]
    alone, batch = gymnasium_rate(BASELINE, 1), gymnasium_rate(BASELINE, NUM_ENVS)
    parallel = gymnasium_rate(BASELINE, threads, processes=True)
    rates = {physics: step_rates(physics, threads, steps) for physics in ("accurate", "fast")}
    metrics = {"accurate_on_one_core_times_humanoid_v5": one_core / max(alone, batch)}
    for physics, (env, _) in rates.items():
        metrics[f"{physics}_times_humanoid_v5"] = env / max(alone, batch, parallel)
    for physics, (env, bare) in rates.items():
        metrics[f"{physics}_env_steps_per_second"] = env
        metrics[f"{physics}_bare_steps_per_second"] = bare
        metrics[f"{physics}_share_of_bare"] = env / bare
    return metrics | {
        "num_envs": NUM_ENVS,
        "accurate_on_one_core_steps_per_second": one_core,
        "humanoid_v5_steps_per_second": alone,
        "humanoid_v5_same_batch_steps_per_second": batch,
        "humanoid_v5_process_a_thread_steps_per_second": parallel,
    }


def step_rates(physics: Fidelity, threads: int, steps: int = 500) -> tuple[float, float]:
    """Return the steps a second of the env, and of a bare batch that takes the same steps."""
    rng, watch = np.random.default_rng(0), Stopwatch()
    with closing(HumanoidTrack(NUM_ENVS, physics=physics, num_threads=threads)) as env:
        env.reset(seed=0)
        bare = Batch(env.model, NUM_ENVS, threads)
        bare.state[:] = env.physics.state
        for _ in watch.turns(steps, steps // 10, f"Stepping {physics} physics"):
            actions = rng.normal(0, 0.2, (NUM_ENVS, env.model.nu)).astype(np.float32)
            ids = watch.step("env", env, actions)
            bare.bind("ctrl")[:] = env.physics.ctrl
            watch.time("bare", len(ids), bare.step, ids, env.substeps)
            # An env that is resetting takes no step on either side, so its new state is copied.
            resetting = np.delete(np.arange(NUM_ENVS), ids)
            bare.state[resetting] = env.physics.state[resetting]
        if not np.array_equal(bare.bind("qpos"), env.qpos):
            raise RuntimeError("The bare batch did not simulate what the env did.")
    return watch.rates()["env"], watch.rates()["bare"]


def terms(threads: int, steps: int = 1000) -> Metrics:
    """Time the env in `fast` physics with one numpy reward term, against the same env with none.

    One term reads `qpos`, and the other reads `link_pos` and `reference_link_pos`.
    """
    variants = {term.__name__: {"rewards": {"mine": term}} for term in (height_term, links_term)}
    return _costs("fast", variants, threads, steps)


def height_term(env: HumanoidTrack) -> Array:
    """Reward the pelvis's height."""
    return np.asarray(np.exp(-np.square(env.qpos[:, 2] - 0.75)))


def links_term(env: HumanoidTrack) -> Array:
    """Penalise the links' mean error in height."""
    return np.asarray(-np.abs(env.link_pos[..., 2] - env.reference_link_pos[..., 2]).mean(axis=1))


def disturbances(threads: int, steps: int = 500) -> Metrics:
    """Time the batched env with every disturbance on, against the same env with none."""
    levels = dict.fromkeys(fitting(HumanoidTrack().disturbance_suite.world), DISTURBANCE_LEVEL)
    variants = {"disturbed": {"disturbances": levels}}
    return _costs("fast", variants, threads, steps) | _costs("accurate", variants, threads, steps)


def _costs(physics: Fidelity, variants: Mapping[str, Any], threads: int, steps: int) -> Metrics:
    """Step an env with each variant's settings by turns with a plain one, under equal actions.
    A cost is the share of the plain env's speed that a variant loses."""
    rng = np.random.default_rng(0)
    make = partial(HumanoidTrack, NUM_ENVS, physics=physics, num_threads=threads)
    envs = {name: make(**given) for name, given in {"plain": {}, **variants}.items()}
    for env in envs.values():
        env.reset(seed=0)
    watch = Stopwatch()
    for _ in watch.turns(steps, steps // 10, f"Stepping {physics} physics"):
        actions = rng.normal(0, 0.2, envs["plain"].last_action.shape).astype(np.float32)
        for name, env in envs.items():
            watch.step(name, env, actions)
    rates = watch.rates()
    costs = {f"{physics}_{name}_cost": 1 - rates[name] / rates["plain"] for name in variants}
    return costs | {f"{physics}_{name}_steps_per_second": rate for name, rate in rates.items()}


def training(threads: int, steps: int = 200_000) -> Metrics:
    """Compare the steps a second of humanoid-quick against SB3's PPO: with the same batched envs,
    networks and hyper-parameters, and then with SB3's defaults on one env."""
    overrides = [f"env.num_threads={threads}", f"trainer.max_steps={steps}"]
    rate, gigabytes = time_experiment("humanoid-quick", overrides)
    alike = time_experiment("humanoid-sb3", [*overrides, "trainer.video=false"])[0]
    default = sb3_ppo_rate(gym.make(ENV_ID, physics="fast"), threads)
    return {
        "times_sb3_ppo_on_the_same_batch": rate / alike,
        "times_sb3_default_ppo_on_one_env": rate / default,
        "steps_per_second": rate,
        "sb3_ppo_on_the_same_batch_steps_per_second": alike,
        "sb3_default_ppo_on_one_env_steps_per_second": default,
        "peak_memory_gb": gigabytes,
    }


def learning(threads: int, steps: int = 10_000_000, seeds: int = 2) -> Metrics:
    """Measure the time to 95% success on one walk: ppo against SB3's PPO, with equal
    hyper-parameters.

    There is no ratio unless every run gets there.
    """
    shared = [f"env.num_threads={threads}", f"trainer.stop_at_success={SOLVED}"]
    shared += ["trainer.eval_steps=50000", "trainer.max_minutes=5", f"trainer.max_steps={steps}"]
    shared += ["trainer.video=false"]
    fixed_rate = ["trainer.target_kl=null", "trainer.critic_learning_rate=3e-4"]
    trainers = {"ppo": ("humanoid-quick", shared + fixed_rate), "sb3": ("humanoid-sb3", shared)}
    with closing(HumanoidTrack()) as env:  # so that neither side pays for compiling the kernels
        env.reset(seed=0)
        env.step(np.zeros(env.last_action.shape))
    runs = {
        (name, seed): time_to_success(*experiment, seed)
        for seed in range(seeds)
        for name, experiment in trainers.items()
    }
    metrics: Metrics = {}
    if all(run["success_rate"] >= SOLVED for run in runs.values()):
        own, theirs = (sum(runs[name, n]["seconds"] for n in range(seeds)) for name in trainers)
        metrics["times_sb3_ppo_to_equal_success"] = theirs / own
    for (name, seed), run in runs.items():
        metrics |= {f"{name}_seed_{seed}_{key}": value for key, value in run.items()}
    return metrics


def retargeting(threads: int) -> Metrics:
    """Time the parsing and retargeting of synthetic 120 fps BVH files, on one thread, with no
    cache."""
    robot = load_robot()
    files = [synthetic_bvh(generate(name, robot), robot).encode() for name in GENERATORS]
    start = time.perf_counter()
    clips = [make_clip(parse_bvh(data, ""), robot, "", "", Hints()) for data in files]
    seconds = time.perf_counter() - start
    return {
        "output_frames_per_second": sum(len(clip.qpos) for clip in clips) / seconds,
        "times_real_time": sum(clip.seconds for clip in clips) / seconds,
    }


def long_motion(threads: int) -> Metrics:
    """Compare the time and memory to load and step a BVH file of an hour and one of six minutes."""
    robot = load_robot()
    head, _, motion = synthetic_bvh(generate("march", robot), robot, 60).partition("Frames:")
    _, period, *rows = motion.splitlines()
    with tempfile.TemporaryDirectory() as folder:
        sizes = []
        for minutes in (6, 60):
            frames = [rows[n % len(rows)] for n in range(minutes * 60 * 60)]
            path = Path(folder, f"{minutes}.bvh")
            path.write_text("\n".join([f"{head}Frames: {len(frames)}", period, *frames]))
            sizes.append({"motions": str(path), "num_threads": threads})
        return growth(ENV_ID, *sizes)
