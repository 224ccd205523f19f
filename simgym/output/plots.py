"""Plots, which need no display."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from simgym.files import atomic

_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


@contextmanager
def figure_for(
    paths: Sequence[Path], *inches: float, dpi: int = 150, overwrite: bool = True
) -> Iterator[Figure]:
    """A figure in which users' text stays text. It is saved to `paths` after the block."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        width, height = inches
        yield (figure := Figure((width, height), dpi, layout="constrained"))
        for path in paths:
            with atomic(path, overwrite=overwrite) as temporary:
                figure.savefig(temporary)
