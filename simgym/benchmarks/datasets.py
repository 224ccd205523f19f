"""What a large dataset costs in training."""

import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

from simgym.benchmarks.measuring import Metrics, run_command
from simgym.datasets.writer import Writer
from simgym.lerobot.names import ACTION, IMAGES, STATE
from simgym.output.progress import track

_EPISODE_FRAMES, _SIDE = 250, 96


def dataset(threads: int, frames: int = 100_000, steps: int = 10_000) -> Metrics:
    """Compare the memory of `act` on 100,000 frames of two cameras with that on a tenth of them."""
    metrics: Metrics = {}
    for name, count in (("whole", frames), ("tenth", frames // 10)):
        with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, SIMGYM_CACHE=folder):
            _write(data := Path(folder, "data"), count)
            train = ["train", "act", f"trainer.dataset={data}", f"trainer.max_steps={steps}"]
            start = time.perf_counter()
            peak = run_command([*train, "--out", f"{folder}/run"], children=True, mapped=False)
            metrics |= {f"{name}_mb": peak / 1e6, f"{name}_seconds": time.perf_counter() - start}
    return {"whole_to_tenth": metrics["whole_mb"] / metrics["tenth_mb"]} | metrics


def _write(root: Path, frames: int) -> None:
    """Each camera sees a square that follows two of six random walks."""
    writer, random = Writer(root, 30, {}), np.random.default_rng(0)
    for _ in track(range(max(2, frames // _EPISODE_FRAMES)), "Writing"):
        walk = np.sin(random.normal(0, 0.1, (_EPISODE_FRAMES + 1, 6)).cumsum(0), dtype=np.float32)
        near = np.abs(walk[:-1, :, None] - np.linspace(-1, 1, _SIDE)) < 0.2
        columns = {ACTION: walk[1:], STATE: walk[:-1]}
        for number, name in enumerate(("front", "wrist")):
            square = near[:, 2 * number, :, None] & near[:, 2 * number + 1, None]
            columns[IMAGES + name] = square[..., None] * np.array([200, 80, 40], np.uint8)
        writer.add(columns, ["follow"] * _EPISODE_FRAMES)
