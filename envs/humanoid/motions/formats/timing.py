"""A table's frame rate: from its times, from a comment, from the user or from its maker."""

import re

import numpy as np
from scipy.interpolate import make_interp_spline

from simgym.utils.arrays import Array

from ..conforming import Poses, continuous, require_duration
from ..hints import Hints
from .cells import Cells
from .found import Notes, unstated_rate

_MAX_GAP = 0.25
"""The seconds between two rows over which a straight line may stand in for the motion."""
_VALUE = r"(\d{1,5}(?:[.,]\d+)?)"
_RATE = re.compile(
    rf"\b(?:(?:sample|sampling|frame)[ _]?rate|fps|frequency)[\s\":=,;]+{_VALUE}"
    rf"|\b{_VALUE} ?(?:fps|hz)\b",
    re.IGNORECASE,
)


def evenly_timed(
    poses: Poses, times: Array | None, cells: Cells, hints: Hints, maker: str, usual: float
) -> tuple[Poses, Notes]:
    """Give `poses` their rate. `times` are in seconds, and `usual` is the rate of `maker`."""
    if times is not None and len(times) > 1 and not (np.diff(times) == 1).all():  # those count rows
        return _by_times(poses, times - times[0], cells)
    if stated := _RATE.search("\n".join(cells.titles)):
        return poses._replace(fps=float((stated[1] or stated[2]).replace(",", "."))), ()
    fps, notes = unstated_rate(hints.csv_fps or hints.fps, "csv_fps", maker, usual, cells.source)
    return poses._replace(fps=fps), notes


def _by_times(poses: Poses, times: Array, cells: Cells) -> tuple[Poses, Notes]:
    steps, count = np.diff(times), len(times)
    if (steps < 0).any() or times[-1] < 1e-6:
        raise cells.error(
            int(steps.argmin()) + 1, "the time does not advance. Sort the rows, or split the takes"
        )
    if steps.min() > 1:
        raise cells.error(
            1, f"the time steps by {steps[0]:g}. Give it in seconds, or name its column time_ms"
        )
    fps = (count - 1) / times[-1]
    require_duration(count, fps, cells.source)
    # Printed times are rounded, and a whole rate that fits them to the millisecond is the true one.
    fps = round(fps) if abs((count - 1) / round(fps) - times[-1]) < 1e-3 else fps
    even = np.arange(count) / fps
    if np.abs(times - even).max() < 0.7 / fps:
        return poses._replace(fps=fps), ()
    if steps.max() > _MAX_GAP:
        raise cells.error(
            int(steps.argmax()) + 1, f"the time jumps by {steps.max():g} s. Split the table there"
        )
    known, rows = np.unique(times, return_index=True)
    parts = poses.position, continuous(poses.quaternion), poses.joints
    position, quaternion, joints = (
        make_interp_spline(known, part[rows], 1)(even) for part in parts
    )
    # Halfway between two unit quaternions is a shorter one. Those that never were stay refusable.
    lengths = np.interp(even, times, np.linalg.norm(poses.quaternion, axis=1))
    quaternion *= (lengths / np.linalg.norm(quaternion, axis=1).clip(1e-9))[:, None]
    note = f"Its times are uneven, so its rows were interpolated to {fps:.4g} fps."
    return Poses(position, quaternion, joints, fps), (note,)
