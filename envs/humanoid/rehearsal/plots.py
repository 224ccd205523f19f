"""Reading a deployment's log, and plotting each joint's target against what was measured."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from simgym.config import Config
from simgym.errors import UserError
from simgym.files import check_writable, require_no_pointer
from simgym.output.plots import figure_for
from simgym.utils.arrays import Array

from ..onboard.node.log import LOG_VERSION, log_row

_MAX_HEAD_BYTES, _MOST_POINTS, _COLUMNS = 2**13, 6000, 3
_SHADES = {"moving": "0.93", "holding": "0.87", "damping": "mistyrose"}
_FORMATS = (".png", ".svg", ".pdf")


class Head(Config):
    """A log's first line."""

    format_version: int
    joint_names: list[str]
    modes: list[str]
    causes: list[str]


def read_log(path: Path) -> tuple[Head, Array]:
    """Return a log's head and its rows. A last row that a kill cut short is left out."""
    require_no_pointer(path)
    with path.open("rb") as file:
        line = file.readline(_MAX_HEAD_BYTES)
    try:
        content: Any = json.loads(line)
        if (version := content["format_version"]) != LOG_VERSION:
            raise UserError(f"{path}: this log is of version {version!r:.20}. Upgrade simgym.")
        head = Head.model_validate(content)
    except UserError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UserError(f"{path}: this is no log of `simgym deploy`.") from None
    layout = log_row(len(head.joint_names))
    if not (count := (path.stat().st_size - len(line)) // layout.itemsize):
        raise UserError(f"{path}: the log is empty, since the node never sent a command.")
    rows = np.memmap(path, layout, "r", len(line), count)
    is_named = (rows["mode"] < len(head.modes)) & (rows["cause"] < len(head.causes))
    if not (head.joint_names and is_named.all() and (np.abs(rows["time"]) < 1e12).all()):
        raise UserError(f"{path}: the log is damaged.")
    return head, rows


def plot_log(path: Path, out: Path, start: float, end: float | None, overwrite: bool) -> list[str]:
    """Plot the ticks between these seconds, and return a line for each change of mode."""
    if out.suffix.lower() not in _FORMATS:
        raise UserError(f"{out}: the name of a plot must end in {', '.join(_FORMATS)}.")
    check_writable(out, overwrite)
    head, rows = read_log(path)
    seconds = rows["time"] - rows["time"][0]
    chosen = np.flatnonzero((seconds >= start) & (seconds <= (math.inf if end is None else end)))
    if len(chosen) < 2:
        raise UserError(f"{path} lasts {seconds[-1]:.1f} s. Give --start and --end within that.")
    firsts = np.flatnonzero(np.diff(rows["mode"].astype(int), prepend=-1))
    spans = list(zip(firsts, [*firsts[1:], len(rows) - 1], strict=True))
    chosen = chosen[:: -(-len(chosen) // _MOST_POINTS)]
    shown, times, lines = rows[chosen], seconds[chosen], -(-len(head.joint_names) // _COLUMNS)
    with figure_for([out], 5 * _COLUMNS, 1.5 * lines, dpi=100, overwrite=overwrite) as figure:
        for joint, name in enumerate(head.joint_names):
            axes = figure.add_subplot(lines, _COLUMNS, joint + 1, title=name)
            axes.plot(times, shown["target"][:, joint], lw=0.6, label="target")
            axes.plot(times, shown["position"][:, joint], lw=1, label="measured")
            axes.plot(times, shown["reference"][:, 7 + joint], "k:", lw=0.8, label="reference")
            for first, last in spans[: 2 * len(head.joint_names)]:
                if shade := _SHADES.get(head.modes[rows["mode"][first]]):
                    axes.axvspan(seconds[first], seconds[last], color=shade, zorder=0)
            axes.set_xlim(times[0], times[-1])
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
        figure.supxlabel("Seconds. Grey is the move to the stance and holding it, and red damping.")
        figure.supylabel("Radians")
    changes = ((seconds[at], rows["mode"][at], head.causes[rows["cause"][at]]) for at in firsts)
    return [f"{s:.2f} s: {head.modes[mode]}" + f" ({why})" * bool(why) for s, mode, why in changes]
