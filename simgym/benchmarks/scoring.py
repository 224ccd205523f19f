"""What it costs to score many cases, and to score them at many points."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import psutil

from simgym.benchmarks.measuring import Figures
from simgym.devices import torch_threads
from simgym.errors import UserError
from simgym.evaluation.evaluator import Evaluator
from simgym.evaluation.setup import EvaluationSetup
from simgym.output.progress import bar
from simgym.registry import RETARGETER, resolve

POLICY = "humanoid-teacher"


def scoring(threads: int, clips: int = 150, seconds: float = 37.0) -> Figures:
    """Eleven clips against one, and the memory of `robustness` against that of `eval`."""
    figures = {
        f"{n}_us_a_step": _cost(m, threads)
        for n, m in (("one_clip", "walk"), ("eleven_clips", "builtin"))
    }
    figures["eleven_to_one"] = figures["eleven_clips_us_a_step"] / figures["one_clip_us_a_step"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        motions = json.dumps(str(_library(folder, clips, seconds)))
        common = [
            "random",
            "--env",
            EvaluationSetup.of(POLICY, None, ()).env_id,
            "--episodes",
            str(clips),
        ]
        common += [f"env.motions=[{motions}]", f"env.num_threads={threads}"]
        figures["eval_mb"] = _peak_mb(["eval", *common], folder)
        report = ["--only", "push", "--out", str(folder / "report")]
        figures["robustness_mb"] = _peak_mb(["robustness", *common, *report], folder)
    return figures | {"robustness_to_eval": figures["robustness_mb"] / figures["eval_mb"]}


def _cost(motions: str, threads: int, episodes: int = 11) -> float:
    """Processor microseconds an env step, once everything is loaded."""
    setup = EvaluationSetup.of(
        POLICY, None, [f"env.motions={motions}", f"env.num_threads={threads}"]
    )
    with closing(Evaluator(setup.env_id, setup.env_settings, episodes)) as judge, torch_threads(1):
        runner = setup.runner(judge.single)
        judge.score(lambda _: runner, 0)
        start = time.process_time()
        steps: float = episodes * judge.score(lambda _: runner, 1)["mean_length"]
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


def _peak_mb(arguments: Sequence[str], folder: Path) -> float:
    """The most memory that a command's own process held."""
    command, peak = [sys.executable, "-m", "simgym", *arguments], 0
    with (
        bar(f"Running {arguments[0]}"),
        (log := folder / "log").open("w") as output,
        psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT) as process,
    ):
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    if process.returncode:
        raise UserError(f"The benchmark's {arguments[0]} failed:\n{log.read_text()}")
    return peak / 1e6
