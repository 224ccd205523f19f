"""How soon a skill is learned, by the world model and by PPO."""

import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import numpy as np

from simgym.benchmarks.measuring import Metrics, run_command
from simgym.files import read_json
from simgym.output.plots import figure_for, show_percent
from simgym.output.tensorboard import read_scalars
from simgym.runs.checkpoint import SCORES
from simgym.utils.arrays import Array

SOLVED = 0.9
_SIDES = {"world_model": ("humanoid-skill", 12_000), "ppo": ("humanoid-skill-ppo", 150_000)}
"""Each side's experiment, and the env steps in which it trains for about as long as the other."""


def skill(
    threads: int,
    motions: Sequence[str] = ("walk-fast",),
    seeds: int = 2,
    patience: float = 4.0,
    plot: Path | None = None,
) -> Metrics:
    """Measure the time to 90% success in `accurate` physics: humanoid-skill against
    humanoid-skill-ppo, which has the same inputs, and raises the same disturbances by degrees.

    PPO is stopped after `patience` times the world model's time. Its ratio is then a lower bound,
    and so may the median be. `plot` is a picture for the learning curves.
    """
    metrics: Metrics = {}
    ratios, curves = [], {}
    for motion, seed in ((motion, seed) for motion in motions for seed in range(seeds)):
        limit, times = 900.0, []
        for side in _SIDES:
            seconds, rates = curves[motion, side, seed] = _learn(side, motion, seed, threads, limit)
            name = f"{Path(motion).stem}_seed_{seed}_{side}"
            metrics |= {f"{name}_seconds": seconds[-1], f"{name}_success_rate": rates[-1]}
            times.append(seconds[-1] if side == "ppo" or rates[-1] >= SOLVED else math.inf)
            limit = patience * seconds[-1]
        ratios.append(times[1] / times[0])
    if plot:
        _draw(plot, motions, curves)
    unsolved = sum(rates[-1] < SOLVED for key, (_, rates) in curves.items() if key[1] == "ppo")
    totals = {"times_ppo_to_equal_success": median(ratios), "ppo_runs_stopped": unsolved}
    return {name: float(value) for name, value in (totals | metrics).items()}


def _learn(side: str, motion: str, seed: int, threads: int, limit: float) -> Array:
    """Return the seconds and the success rate [2, evaluations], until the first that is solved."""
    experiment, period = _SIDES[side]
    overrides = [f"env.motions={motion}", f"env.num_threads={threads}", f"seed={seed}"]
    overrides += [f"trainer.stop_at_success={SOLVED}", f"trainer.max_minutes={limit / 60}"]
    overrides += [f"trainer.eval_steps={period}", "trainer.disturbed_eval=null"]
    overrides += ["trainer.video=false", "trainer.export=false"]
    with tempfile.TemporaryDirectory() as folder:
        run_command(["train", experiment, "--out", folder, *overrides], children=True)
        logs = read_scalars(Path(folder), ["eval/success_rate", "time/seconds"])
        (steps, rates), best = logs["eval/success_rate"], _best_success(Path(folder))
    rates[-1] = best if best >= SOLVED else rates[-1]
    return np.array([np.interp(steps, *logs["time/seconds"]), rates])


def _best_success(run: Path) -> float:
    """The run's final score, on other seeds, has replaced in its log the one that stopped it."""
    stored = (read_json(path, 2**24) for path in run.glob(f"checkpoints/best/*/{SCORES}"))
    return max((scores["success_rate"] for scores in stored), default=0.0)


def _draw(path: Path, motions: Sequence[str], curves: dict[tuple[str, str, int], Array]) -> None:
    with figure_for([path], 1 + 3.6 * len(motions), 3) as figure:
        panels = dict(zip(motions, figure.subplots(1, len(motions), squeeze=False)[0], strict=True))
        for (motion, side, seed), curve in curves.items():
            colour, label = f"C{list(_SIDES).index(side)}", None if seed else side
            panels[motion].plot(*curve, color=colour, label=label, marker=".")
        for motion, axes in panels.items():
            axes.set(title=Path(motion).stem, xlabel="Seconds", ylabel="Success", xlim=(0, None))
            axes.grid(alpha=0.25)
            axes.legend(frameon=False)
            show_percent(axes)
