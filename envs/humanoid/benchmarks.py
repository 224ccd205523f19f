"""The humanoid's benchmarks. docs/benchmarks.md gives their methods and figures."""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
from mujoco.batch import Batch

from simgym.bench import Figures, gymnasium_rate, sb3_ppo_rate, time_experiment, time_to_success
from simgym.benchmarks.stress import growth
from simgym.disturbances.choice import fitting
from simgym.progress import track

from .env import HumanoidTrack
from .motions.bvh import parse_bvh
from .motions.generated import GENERATORS, generate
from .motions.retarget import retarget
from .motions.synthetic import synthetic_bvh
from .robot import Fidelity, load_robot

ENV_ID = "simgym/HumanoidTrack-v0"
NUM_ENVS = 256
DISTURBANCE_LEVEL = 0.5


def stepping(threads: int) -> Figures:
    """The batched env against bare mujoco.batch, and against Gymnasium's Humanoid-v5."""
    figures: Figures = {"num_envs": NUM_ENVS}
    rates = {physics: step_rates(physics, threads) for physics in ("fast", "accurate")}
    for physics, (env, bare) in rates.items():
        figures[f"{physics}_env_steps_per_second"] = env
        figures[f"{physics}_bare_steps_per_second"] = bare
        figures[f"{physics}_share_of_bare"] = env / bare
    alone, parallel = gymnasium_rate("Humanoid-v5", 1), gymnasium_rate("Humanoid-v5", threads)
    return figures | {
        "humanoid_v5_steps_per_second": alone,
        "humanoid_v5_process_a_thread_steps_per_second": parallel,
        "fast_times_humanoid_v5": rates["fast"][0] / max(alone, parallel),
    }


def step_rates(physics: Fidelity, threads: int, steps: int = 500) -> tuple[float, float]:
    """Steps a second of the env, and of a bare batch that takes turns at the very same steps."""
    rng = np.random.default_rng(0)
    with closing(HumanoidTrack(NUM_ENVS, physics=physics, num_threads=threads)) as env:
        env.reset(seed=0)
        bare = Batch(env.model, NUM_ENVS, threads)
        bare.state[:] = env.physics.state
        resetting = np.zeros(NUM_ENVS, bool)
        records = []
        for _ in track(range(steps), f"Stepping {physics} physics"):
            actions = rng.normal(0, 0.2, (NUM_ENVS, env.model.nu)).astype(np.float32)
            start = time.perf_counter()
            _, _, terminated, truncated, _ = env.step(actions)
            env_seconds = time.perf_counter() - start

            # An env that is resetting takes no step, on either side, and none is counted for it.
            ids = np.flatnonzero(~resetting)
            bare.bind("ctrl")[:] = env.physics.ctrl
            start = time.perf_counter()
            bare.step(ids, env.substeps)
            records.append((len(ids), env_seconds, time.perf_counter() - start))
            bare.state[resetting] = env.physics.state[resetting]
            resetting = terminated | truncated
        if not np.array_equal(bare.bind("qpos"), env.qpos):
            raise RuntimeError("The bare batch did not simulate what the env did.")
    count, env_seconds, bare_seconds = np.sum(records[steps // 10 :], axis=0)
    return float(count / env_seconds), float(count / bare_seconds)


def disturbances(threads: int, steps: int = 500) -> Figures:
    """The batched env with every disturbance on, against the same env with none."""
    figures: Figures = {}
    names = fitting(HumanoidTrack().disturbance_suite.world)
    for physics in ("fast", "accurate"):
        rng = np.random.default_rng(0)
        envs = [
            HumanoidTrack(NUM_ENVS, physics=physics, num_threads=threads, disturbances=given)
            for given in ({}, dict.fromkeys(names, DISTURBANCE_LEVEL))
        ]
        for env in envs:
            env.reset(seed=0)
        records = np.zeros((steps, len(envs), 2))
        for step in track(range(steps), f"Disturbing {physics} physics"):
            actions = rng.normal(0, 0.2, envs[0].action_space.shape or ()).astype(np.float32)
            for env, record in zip(envs, records[step], strict=True):
                start = time.perf_counter()
                info = env.step(actions)[4]
                # A step in which an env only resets is not counted.
                record[:] = time.perf_counter() - start, info["_is_success"].sum()
        seconds, counts = records[steps // 10 :].sum(axis=0).T
        plain, disturbed = map(float, counts / seconds)
        figures[f"{physics}_plain_steps_per_second"] = plain
        figures[f"{physics}_disturbed_steps_per_second"] = disturbed
        figures[f"{physics}_cost"] = 1 - disturbed / plain
    return figures


def training(threads: int) -> Figures:
    """humanoid-quick against Stable-Baselines3's default PPO on the single env."""
    overrides = [f"env.num_threads={threads}", "trainer.max_steps=300000"]
    rate, gigabytes = time_experiment("humanoid-quick", overrides)
    baseline = sb3_ppo_rate(gym.make(ENV_ID, physics="fast"), threads)
    return {
        "steps_per_second": rate,
        "sb3_ppo_steps_per_second": baseline,
        "times_sb3_ppo": rate / baseline,
        "peak_memory_gb": gigabytes,
    }


def learning(threads: int) -> Figures:
    """The time to 95% success on one walk: ppo against SB3's PPO, with equal hyper-parameters."""
    shared = [f"env.num_threads={threads}", "trainer.stop_at_success=0.95", "trainer.video=false"]
    shared += ["trainer.eval_steps=50000", "trainer.max_minutes=5", "trainer.max_steps=10000000"]
    fixed_rate = ["trainer.target_kl=null", "trainer.critic_learning_rate=3e-4"]
    trainers = {"ppo": ("humanoid-quick", shared + fixed_rate), "sb3": ("humanoid-sb3", shared)}
    with closing(HumanoidTrack()) as env:  # so that neither side pays for compiling the kernels
        env.reset(seed=0)
        env.step(np.zeros(env.last_action.shape))
    return {
        f"{name}_seed_{seed}_{key}": value
        for seed in range(2)
        for name, experiment in trainers.items()
        for key, value in time_to_success(*experiment, seed).items()
    }


def retargeting(threads: int) -> Figures:
    """Parsing and retargeting of synthetic 120 fps BVH files, on one thread, with no cache."""
    robot = load_robot()
    files = [synthetic_bvh(generate(name, robot), robot).encode() for name in GENERATORS]
    start = time.perf_counter()
    clips = [retarget(parse_bvh(data, "bench"), robot, "bench", "bench") for data in files]
    seconds = time.perf_counter() - start
    return {
        "output_frames_per_second": sum(len(clip.qpos) for clip in clips) / seconds,
        "times_real_time": sum(clip.seconds for clip in clips) / seconds,
    }


def long_motion(threads: int) -> Figures:
    """Time and memory to load and step a BVH file of an hour, against one of six minutes."""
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
