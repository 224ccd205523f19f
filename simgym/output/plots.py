"""Plots, which need no display."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from simgym.files import atomic

_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "simgym",  # the default is random, so equal figures would differ
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_ID = re.compile(r' id="|href="#|url\(#')


@contextmanager
def figure_for(
    paths: Sequence[Path], *inches: float, dpi: int = 150, overwrite: bool = True
) -> Iterator[Figure]:
    """Yield a figure in which users' text stays text, and save it to `paths` after the block."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        width, height = inches
        yield (figure := Figure((width, height), dpi, layout="constrained"))
        for path in paths:
            with atomic(path, overwrite=overwrite) as temporary:
                figure.savefig(temporary)


def inline_svg(figure: Figure, prefix: str) -> str:
    """Return `figure` as an `<svg>` element for HTML. Call it within the block of `figure_for`.

    Matplotlib numbers every figure's ids from 1, so they get a `prefix` that the caller keeps
    unique within its document.
    """
    figure.savefig(file := io.StringIO(), format="svg", transparent=True, metadata=_NO_METADATA)
    element = "<svg" + file.getvalue().partition("<svg")[2]
    return re.sub("<[^>]*>", lambda tag: _ID.sub(rf"\g<0>{prefix}-", tag[0]), element)


def show_percent(axes: Axes) -> None:
    """Label the vertical axis from 0 to 100%, for values from 0 to 1."""
    axes.set_ylim(-0.04, 1.04)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
