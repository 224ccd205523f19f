"""Refusing a recording that is too large to lay out, or has nothing to drive on."""

import numpy as np

from . import lines
from .recording import MAX_SECONDS, MAX_STATES, MAX_TRACKS, Recording, UnusableError

MAX_SPAN, MAX_METRES, MAX_SIZE, MAX_SIGNALS = 20_000.0, 500_000.0, 500.0, 1000
_DT_RANGE = (0.01, 1.0)


def check_limits(recording: Recording) -> None:
    """Raise `UnusableError` for a recording that is too large, or has no tracks or lanes."""
    tracks, dt = recording.tracks, recording.dt
    if not tracks:
        raise UnusableError("it holds a map with no tracks")
    if not any(np.ptp(lane.centre, axis=0).max() > 0.1 for lane in recording.lanes.values()):
        raise UnusableError("its map has no lanes")
    if not _DT_RANGE[0] <= dt <= _DT_RANGE[1]:
        raise UnusableError(f"its time step of {dt:g} s is not from 0.01 to 1 s")
    if empty := [track.id for track in tracks if not len(track.steps)]:
        raise UnusableError(f"the road user {empty[0]:.40} has no state")
    steps = np.ptp(np.concatenate([track.steps for track in tracks]))
    spans = [steps if track.static else np.ptp(track.steps) for track in tracks]
    drawn = [lane.centre for lane in recording.lanes.values()] + recording.edges
    drawn += [marking.line for marking in recording.markings] + [t.positions for t in tracks]
    measures = {
        "road users": (len(tracks), MAX_TRACKS),
        "lights and stop signs": (len(recording.signals), MAX_SIGNALS),
        "seconds": (steps * dt, MAX_SECONDS),
        "states": (sum(spans) * max(1, 10 * dt), MAX_STATES),
        "metres from side to side": (np.ptp(np.vstack(drawn), axis=0).max(), MAX_SPAN),
        "metres of lines and tracks": (
            sum(lines.distances(line)[-1] for line in drawn),
            MAX_METRES,
        ),
        "metres in a road user's size": (max(max(t.size or (0,)) for t in tracks), MAX_SIZE),
    }
    for what, (found, most) in measures.items():
        if found > most:
            raise UnusableError(
                f"it has {found:,.0f} {what}, which is over the limit of {most:,.0f}"
            )
