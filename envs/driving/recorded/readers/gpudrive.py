"""A Waymo Open Motion scene in GPUDrive's JSON."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from simgym.errors import warn
from simgym.files import read_json
from simgym.utils.arrays import Array

from ...model import kinds as k
from .. import lines
from ..recording import (
    LANE_WIDTH,
    MAX_BYTES,
    MAX_LIGHT_STEPS,
    Lane,
    Marking,
    Recording,
    Signal,
    Track,
    UnusableError,
    numbers,
    points_of,
)

_DT, _INVALID = 0.1, -10_000
_KINDS = {"vehicle": k.CAR, "pedestrian": k.PEDESTRIAN, "cyclist": k.CYCLIST}
_TRUCK_LENGTH = 7.0
_BIKE_LANE, _DASHED, _YELLOW = 3, (6, 9, 10), range(9, 14)
"""Values of `map_element_id`."""
_COLOURS = {
    **{"go": k.GREEN, "caution": k.YELLOW, "stop": k.RED, "flashing_stop": k.STOP_SIGN},
    **{"arrow_go": k.GREEN, "arrow_caution": k.YELLOW, "arrow_stop": k.RED},
}
_LEFT_OUT = ("lane", "speed_bump", "driveway")
"""Such a lane is one for bicycles."""
_JOINED, _SIGN_REACH = 0.6, 9.0


def read_gpudrive(path: Path) -> Recording:
    content = read_json(path, MAX_BYTES)
    if not (isinstance(content, dict) and {"objects", "roads"} <= content.keys()):
        raise UnusableError("this JSON is not a GPUDrive scene: it lacks `objects` or `roads`")
    tracks = [_track(index, entity) for index, entity in enumerate(content["objects"])]
    recording = Recording(_DT, {}, [], [track for track in tracks if len(track.steps)])
    own = int((content.get("metadata") or {}).get("sdc_track_index", -1))
    recording.own_ego = tracks[own].id if own in range(len(tracks)) else None
    # Early converters wrote degrees.
    if any(np.abs(track.headings).max() > 4 * np.pi for track in recording.tracks):
        for track in recording.tracks:
            track.headings = np.radians(track.headings)

    signs = []
    for index, road in enumerate(content["roads"]):
        line, kind = points_of(road["geometry"], "a road"), _type(road)
        element = int(road.get("map_element_id") or 0)
        if kind == "stop_sign":
            signs += list(line[:1])
        elif len(line) < 2:
            continue
        elif kind == "lane" and element != _BIKE_LANE:
            recording.lanes[str(road.get("id", index))] = Lane(line)
        elif kind == "road_edge":
            recording.edges.append(line)
        elif kind == "road_line":
            paint = k.YELLOW_LINE if element in _YELLOW else k.WHITE_LINE
            recording.markings.append(Marking(line, paint, element in _DASHED))
        elif kind == "crosswalk":
            recording.markings.append(Marking(np.vstack([line, line[:1]])))
        elif kind not in _LEFT_OUT:
            warn(f"{path}: roads of the unknown type {kind!r:.40} are left out.")
    _link(recording.lanes)
    recording.signals = _stop_lines(recording.lanes, signs)
    for name, states in dict(content.get("tl_states") or {}).items():
        if name in recording.lanes and states.get("state"):
            recording.signals.append(_light(recording.lanes[name], states))
    return recording


def _type(entity: dict[str, Any]) -> str:
    return str(entity.get("type")).strip().lower()


def _track(index: int, entity: dict[str, Any]) -> Track:
    valid = [step for step, seen in enumerate(entity["valid"]) if seen]
    steps = np.array([step for step in valid if entity["position"][step]["x"] != _INVALID], int)
    positions = points_of([entity["position"][step] for step in steps], "a track")
    headings = numbers([entity["heading"][step] for step in steps], "a track")
    length, width = numbers([entity["length"], entity["width"]], "a track")
    kind = _KINDS.get(_type(entity), k.DEBRIS)
    kind = k.TRUCK if kind == k.CAR and length > _TRUCK_LENGTH else kind
    return Track(str(entity.get("id", index)), kind, steps, positions, headings, (length, width))


def _link(lanes: dict[str, Lane]) -> None:
    """The format has no lane graph, but a lane begins where the one before it ends."""
    if lanes:
        names, starts = list(lanes), KDTree([lane.centre[0] for lane in lanes.values()])
        for name, lane in lanes.items():
            found = starts.query_ball_point(lane.centre[-1], _JOINED)
            lane.successors = [names[index] for index in sorted(found) if names[index] != name]


def _stop_lines(lanes: dict[str, Lane], signs: list[Array]) -> list[Signal]:
    """The format does not say whom a sign is for. It is given to the nearest lane that runs
    straight up to it and ends there, with the sign on its right."""
    signals, ends = [], []
    for lane in lanes.values():
        direction = lines.last_direction(lane.centre)
        before = lines.sample(
            lane.centre, lines.distances(lane.centre)[-1] - np.array([12.0, 10.0])
        )
        step = before[1] - before[0]
        if lane.successors and step @ direction >= 0.95 * np.hypot(*step):
            ends.append((lane.centre[-1], direction))
    for sign in signs:
        near = [
            (np.hypot(*(sign - end)), index)
            for index, (end, direction) in enumerate(ends)
            if (sign - end) @ lines.left_of(direction) < 1.0
        ]
        if near and min(near)[0] < _SIGN_REACH:
            signals.append(Signal(*ends[min(near)[1]], LANE_WIDTH, np.array([k.STOP_SIGN])))
    return signals


def _light(lane: Lane, states: dict[str, Any]) -> Signal:
    """It governs the lane that begins at its line."""
    steps = numbers(states.get("time_index") or range(len(states["state"])), "a light").astype(int)
    steps = steps.clip(0, MAX_LIGHT_STEPS)
    colours = np.full(steps.max() + 1, k.DARK)
    colours[steps] = [_COLOURS.get(str(state), k.DARK) for state in states["state"]]
    entering, leaving = -lines.last_direction(lane.centre[::-1]), lines.last_direction(lane.centre)
    side = leaving @ lines.left_of(entering)
    turn = k.STRAIGHT if leaving @ entering > 0.7 else k.LEFT if side > 0 else k.RIGHT
    return Signal(lane.centre[0], entering, LANE_WIDTH, colours, cycles=False, turns=(turn,))
