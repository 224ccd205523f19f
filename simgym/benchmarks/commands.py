"""What the commands cost: starting, training on two ranks, serving and scoring."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np
import torch

from simgym.benchmarks.measuring import Metrics, run_command, time_experiment
from simgym.devices import torch_threads
from simgym.errors import UserError
from simgym.evaluation.evaluator import Evaluator
from simgym.evaluation.setup import EvaluationSetup
from simgym.output.progress import say, track
from simgym.registry import ENVS, RETARGETER, resolve

POLICY = "humanoid-teacher"
_ENVS_A_RANK = 256
_ON_A_GPU = {
    "humanoid-quick": ("80_000",),
    "humanoid-sb3": ("60_000",),
    "humanoid-minute": ("8_000", "trainer.export=false"),
    "humanoid-general": ("20_000", "trainer.eval_env.max_clips=1"),
    "humanoid": ("60_000", "trainer.teacher=humanoid-teacher", "env.variations=0"),
    "arm-quick": ("3_500",),
    "drive-quick": ("7_500",),
}
"""Each experiment's steps, and its other changes."""
_FIRST_STEP = (
    "import gymnasium as gym; env = gym.make('simgym:{}'); env.reset(seed=0); "
    "env.step(env.action_space.sample())"
)


def startup(threads: int, repeats: int = 5) -> Metrics:
    """Time a new process that imports simgym, that prints --help, and that takes a first step."""
    commands = {"import": ["-c", "import simgym"], "help": ["-m", "simgym", "--help"]}
    commands |= {f"{env_id}_first_step": ["-c", _FIRST_STEP.format(env_id)] for env_id in ENVS}
    metrics = {}
    for name in track(list(commands), "Starting"):
        times = []
        for _ in range(1 + repeats):  # the first fills the caches
            start = time.perf_counter()
            subprocess.run([sys.executable, *commands[name]], check=True, capture_output=True)
            times.append(time.perf_counter() - start)
        metrics[f"{name}_seconds"] = median(times[1:])
    return metrics


def two_ranks(threads: int, rounds: int = 2, steps: int = 100_000) -> Metrics:
    """Train humanoid-quick on two ranks of torchrun, each on one core and for `steps` steps.

    The baselines are one process with both cores and all the envs, and one rank alone.
    """
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    # Each side's launcher, its ranks, and the threads of each.
    sides = {
        "two_ranks": ([*torchrun, "--nproc-per-node=2"], 2, 1),
        "one_process_on_both_cores": ([], 1, 2),
        "one_process_on_one_core": ([], 1, 1),
    }
    rates = dict.fromkeys(sides, 0.0)
    for _ in range(rounds):
        for name, (launcher, count, own) in sides.items():
            overrides = [f"env.num_threads={own}", f"trainer.num_envs={own * _ENVS_A_RANK}"]
            overrides += [f"trainer.max_steps={count * own * steps}"]
            overrides += ["trainer.video=false", "trainer.eval_episodes=1"]
            rates[name] += time_experiment("humanoid-quick", overrides, launcher)[0] / rounds
    ratios = {f"times_{name}": rates["two_ranks"] / rates[name] for name in list(sides)[1:]}
    return ratios | {f"{name}_steps_per_second": rate for name, rate in rates.items()}


def gpu(threads: int, names: Sequence[str] = tuple(_ON_A_GPU)) -> Metrics:
    """Train an experiment of each trainer with its networks on a GPU, and on the CPU. Both have
    the same threads. Without a GPU there is nothing to measure."""
    if not torch.cuda.is_available():
        say("Torch finds no GPU, so there is nothing to compare the CPU with.")
        return {}
    ratios, rates = {}, {}
    for name in names:
        steps, *own = _ON_A_GPU[name]
        overrides = [*own, f"trainer.max_steps={steps}", f"env.num_threads={threads}"]
        overrides += ["trainer.video=false", "trainer.eval_episodes=1", "trainer.eval_steps=0"]
        for device in ("cuda", "cpu"):
            rate, _ = time_experiment(name, [*overrides, "--device", device])
            rates[f"{name}_{device}_steps_per_second"] = rate
        ratios[f"{name}_times_cpu"] = rates[f"{name}_cuda_steps_per_second"] / rate
    return ratios | rates


def serving(threads: int, policy: str = "arm") -> Metrics:
    """Score the shipped arm in this process, and through `simgym serve` in another."""
    command = [sys.executable, "-m", "simgym", "serve", policy, "--port", "0"]
    metrics: Metrics = {}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (server.stdout and (said := server.stdout.readline().split())):
                raise UserError("The benchmark's server did not start.")
            for name, source in (("own", policy), ("served", said[-1])):
                setup = EvaluationSetup.of(source, None, ())
                with closing(Evaluator(setup.env_id, setup.env_settings)) as evaluator:
                    result = evaluator.report(setup.runner, seed=1)
                metrics |= {f"{name}_{key}": result[key] for key in ("success_rate", "mean_return")}
                metrics |= {f"{name}_{key}_ms": ms for key, ms in result["latency_ms"].items()}
        finally:
            server.terminate()
    return metrics


def scoring(threads: int, clips: int = 150, seconds: float = 37.0) -> Metrics:
    """Compare scoring eleven clips with one, and the memory of `robustness` with that of `eval`."""
    one, eleven = _cost("walk", threads), _cost("builtin", threads)
    metrics = {"one_clip_us_a_step": one, "eleven_clips_us_a_step": eleven}
    metrics["eleven_to_one"] = eleven / one
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        motions = json.dumps(str(_library(folder, clips, seconds)))
        env_id = EvaluationSetup.of(POLICY, None, ()).env_id
        common = ["random", "--env", env_id, "--episodes", str(clips)]
        common += [f"env.motions=[{motions}]", f"env.num_threads={threads}"]
        metrics["eval_mb"] = run_command(["eval", *common]) / 1e6
        report = ["--only", "push", "--out", str(folder / "report")]
        metrics["robustness_mb"] = run_command(["robustness", *common, *report]) / 1e6
    return metrics | {"robustness_to_eval": metrics["robustness_mb"] / metrics["eval_mb"]}


def _cost(motions: str, threads: int, episodes: int = 11) -> float:
    """Processor microseconds an env step, once everything is loaded."""
    overrides = [f"env.motions={motions}", f"env.num_threads={threads}"]
    setup = EvaluationSetup.of(POLICY, None, overrides)
    evaluator = Evaluator(setup.env_id, setup.env_settings, episodes)
    with closing(evaluator), torch_threads(1):
        runner = setup.runner(evaluator.single)
        evaluator.score(lambda _: runner, 0)
        start = time.process_time()
        steps: float = episodes * evaluator.score(lambda _: runner, 1)["mean_length"]
        return 1e6 * (time.process_time() - start) / steps


def _library(folder: Path, clips: int, seconds: float) -> Path:
    """Clips that all differ: a march, played back and forth from another frame each."""
    ((path, _),) = resolve(RETARGETER)(["march"], folder)
    with np.load(path) as file:
        march = dict(file)
    frames = round(seconds * march["fps"])
    qpos = np.pad(march["qpos"], [(0, frames + clips), (0, 0)], "reflect")
    (library := folder / "clips").mkdir()
    for first in range(clips):
        march["qpos"] = qpos[first : first + frames]
        np.savez(library / f"{first}.npz", **march)
    return library
