"""Refusing a recording that is too large to lay out, or has nothing to drive on."""

import numpy as np

from simgym.utils.arrays import Array

from . import lines
from .recording import MAX_SECONDS, MAX_STATES, MAX_TRACKS, Recording, UnusableError

MAX_SPAN, MAX_METRES, MAX_SIZE, MAX_SIGNALS = 20_000.0, 500_000.0, 500.0, 1000
_DT_RANGE = (0.01, 1.0)


def check_map(recording: Recording) -> None:
    """Raise `UnusableError` for a map that is too large, or has no lanes. Tracks do not count."""
    _check_layout(recording, [])


def check_limits(recording: Recording) -> None:
    """Raise `UnusableError` for a recording that is too large, or has no tracks or lanes."""
    tracks = recording.tracks
    if not tracks:
        raise UnusableError(
            f"{recording.why_no_tracks}. To drive on its map, set env.traffic=generated"
        )
    if empty := [track.id for track in tracks if not len(track.steps)]:
        raise UnusableError(f"the road user {empty[0]:.40} has no state")
    _check_layout(recording, [track.positions for track in tracks])
    steps = np.ptp(np.concatenate([track.steps for track in tracks]))
    spans = [steps if track.static else np.ptp(track.steps) for track in tracks]
    require_at_most(len(tracks), MAX_TRACKS, "road users")
    require_at_most(steps * recording.dt, MAX_SECONDS, "seconds")
    require_at_most(sum(spans) * max(1, 10 * recording.dt), MAX_STATES, "states")
    largest = max(max(track.size or (0,)) for track in tracks)
    require_at_most(largest, MAX_SIZE, "metres in a road user's size")


def require_at_most(found: float, most: float, what: str) -> None:
    """Raise `UnusableError` if a file has more than `most` of `what`."""
    if found > most:
        raise UnusableError(f"it has {found:,.0f} {what}, which is over the limit of {most:,.0f}")


def check_extent(drawn: list[Array]) -> None:
    """Raise `UnusableError` if lines [points, 2] lie too far apart, or are too long in all."""
    if drawn:
        span = np.ptp(np.vstack(drawn), axis=0).max()
        require_at_most(span, MAX_SPAN, "metres from side to side")
        metres = sum(lines.distances(line)[-1] for line in drawn)
        require_at_most(metres, MAX_METRES, "metres of lines and tracks")


def _check_layout(recording: Recording, paths: list[Array]) -> None:
    centres = [lane.centre for lane in recording.lanes.values()]
    if not any(np.ptp(centre, axis=0).max() > 0.1 for centre in centres):
        raise UnusableError("its map has no lanes")
    if not _DT_RANGE[0] <= recording.dt <= _DT_RANGE[1]:
        raise UnusableError(f"its time step of {recording.dt:g} s is not from 0.01 to 1 s")
    require_at_most(len(recording.signals), MAX_SIGNALS, "lights and stop signs")
    check_extent([*centres, *recording.edges, *(m.line for m in recording.markings), *paths])
