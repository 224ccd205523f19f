"""Moving a recording near the origin, where 32 bits are exact enough."""

import numpy as np

from simgym.utils.arrays import Array

from .recording import Recording


def recentre(recording: Recording) -> Array:
    """Put the middle of its tracks, or else of its lanes, at the origin. Return what was taken
    off."""
    starts = [track.positions[0] for track in recording.tracks]
    shift: Array = np.mean(starts or [one.centre[0] for one in recording.lanes.values()], 0).round()
    for track in recording.tracks:
        track.positions = track.positions - shift
    for lane in recording.lanes.values():
        lane.centre = lane.centre - shift
    for marking in recording.markings:
        marking.line = marking.line - shift
    for signal in recording.signals:
        signal.centre = signal.centre - shift
    recording.edges = [edge - shift for edge in recording.edges]
    recording.bays = [(x - shift[0], y - shift[1], heading) for x, y, heading in recording.bays]
    return shift
