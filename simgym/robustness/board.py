"""A policy's curves for TensorBoard."""

from contextlib import closing
from pathlib import Path
from typing import Any

from simgym.output.tensorboard import Board
from simgym.robustness.curves import points_of


def log_curves(folder: Path, policy: dict[str, Any]) -> None:
    """TensorBoard's steps are whole numbers, so a step is the level in percent."""
    with closing(Board(folder, 0)) as board:
        for name, points in points_of(policy).items():
            for point in points:
                scalars = {key: point[key] for key in ("success_rate", "mean_return")}
                tagged = {f"{key}/{name}": v for key, v in scalars.items() if v is not None}
                board.scalars(tagged, round(100 * point["level"]))
