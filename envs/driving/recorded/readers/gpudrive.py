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
from . import links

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
_SIGN_REACH, _ABREAST, _HEADROOM = 9.0, 2.0, 3.0
_CLEAR_GAIN = 5.0
"""The metres by which tracks must follow their headings better as degrees than as radians."""


def read_gpudrive(path: Path) -> Recording:
    content = read_json(path, MAX_BYTES)
    if not (isinstance(content, dict) and {"objects", "roads"} <= content.keys()):
        raise UnusableError("this JSON is not a GPUDrive scene: it lacks `objects` or `roads`")
    tracks = [_track(index, entity) for index, entity in enumerate(content["objects"])]
    recording = Recording(_DT, {}, [], [track for track in tracks if len(track.steps)])
    own = int((content.get("metadata") or {}).get("sdc_track_index", -1))
    recording.own_ego = tracks[own].id if own in range(len(tracks)) else None
    if _in_degrees(recording.tracks):
        for track in recording.tracks:
            track.headings = np.radians(track.headings)

    signs, edges, centres = [], [], []
    for index, road in enumerate(content["roads"]):
        line, kind = points_of(road["geometry"], "a road"), _type(road)
        element = int(road.get("map_element_id") or 0)
        if kind == "stop_sign":
            signs += list(line[:1])
        elif len(line) < 2:
            continue
        elif kind == "lane" and element != _BIKE_LANE:
            recording.lanes[str(road.get("id", index))] = Lane(line)
            centres.append(np.c_[line, _heights(road)])
        elif kind == "road_edge":
            edges.append(np.c_[line, _heights(road)])
        elif kind == "road_line":
            paint = k.YELLOW_LINE if element in _YELLOW else k.WHITE_LINE
            recording.markings.append(Marking(line, paint, element in _DASHED))
        elif kind == "crosswalk":
            recording.markings.append(Marking(np.vstack([line, line[:1]])))
        elif kind not in _LEFT_OUT:
            warn(f"{path}: roads of the unknown type {kind!r:.40} are left out.")
    recording.edges = _without_bridges(edges, centres)
    # The format has no lane graph, but a lane begins where the one before it ends.
    links.link_loose_ends(recording.lanes)
    links.close_gaps(recording.lanes)
    recording.signals = _stop_lines(recording.lanes, signs)
    for name, states in dict(content.get("tl_states") or {}).items():
        if name in recording.lanes and states.get("state"):
            recording.signals.append(_light(recording.lanes[name], states))
    return recording


def _type(entity: dict[str, Any]) -> str:
    return str(entity.get("type")).strip().lower()


def _heights(road: dict[str, Any]) -> Array:
    return numbers([point.get("z") or 0 for point in road["geometry"]], "a road")


def _track(index: int, entity: dict[str, Any]) -> Track:
    valid = [step for step, seen in enumerate(entity["valid"]) if seen]
    steps = np.array([step for step in valid if entity["position"][step]["x"] != _INVALID], int)
    positions = points_of([entity["position"][step] for step in steps], "a track")
    headings = numbers([entity["heading"][step] for step in steps], "a track")
    length, width = numbers([entity["length"], entity["width"]], "a track")
    kind = _KINDS.get(_type(entity), k.DEBRIS)
    kind = k.TRUCK if kind == k.CAR and length > _TRUCK_LENGTH else kind
    return Track(str(entity.get("id", index)), kind, steps, positions, headings, (length, width))


def _in_degrees(tracks: list[Track]) -> bool:
    """Early converters wrote degrees. Small angles fit both units, but only one fits the motion."""
    if any(np.abs(track.headings).max() > 4 * np.pi for track in tracks):
        return True
    gain = 0.0
    for track in tracks:
        moves = np.diff(track.positions, axis=0) @ (1, 1j)
        as_degrees, as_radians = np.exp(-1j * np.outer((np.pi / 180, 1), track.headings[1:]))
        gain += (moves @ (as_degrees - as_radians)).real
    return gain > _CLEAR_GAIN


def _without_bridges(edges: list[Array], lanes: list[Array]) -> list[Array]:
    """Cut out of edges [points, 3] what passes over or under lanes [points, 3]."""
    if not lanes:
        return [edge[:, :2] for edge in edges]
    points = np.vstack(lanes)
    tree, heights, kept = KDTree(points[:, :2]), np.append(points[:, 2], np.nan), []
    for edge in edges:
        near = tree.query(edge[:, :2], 32, distance_upper_bound=_HEADROOM)[1]
        apart = (np.abs(heights[near] - edge[:, 2:]) > _HEADROOM).any(1)
        runs = np.split(np.arange(len(edge)), np.flatnonzero(np.diff(apart)) + 1)
        kept += [edge[run, :2] for run in runs if len(run) > 1 and not apart[run[0]]]
    return kept


def _stop_lines(lanes: dict[str, Lane], signs: list[Array]) -> list[Signal]:
    """The format does not say whom a sign is for. It is given to the nearest lane that runs
    straight up to it and ends there, with the sign on its right, and to those that end abreast."""
    straight = []
    for lane in lanes.values():
        at = lines.distances(lane.centre)[-1] - np.array([12.0, 10.0])
        step = np.diff(lines.sample(lane.centre, at), axis=0)[0]
        if lane.successors and step @ lines.last_direction(lane.centre) >= 0.95 * np.hypot(*step):
            straight.append(lane)
    ends = np.array([lane.centre[-1] for lane in straight]).reshape(-1, 2)
    directions = np.array([lines.last_direction(lane.centre) for lane in straight]).reshape(-1, 2)
    lefts = lines.left_of(directions)
    stopped: set[int] = set()
    for sign in signs:
        gaps = np.hypot(*(sign - ends).T)
        near = np.flatnonzero((((sign - ends) * lefts).sum(1) < 1.0) & (gaps < _SIGN_REACH))
        if len(near):
            own = near[gaps[near].argmin()]
            ahead, aside = (ends - ends[own]) @ directions[own], (ends - ends[own]) @ lefts[own]
            abreast = (directions @ directions[own] > 0.95) & (np.abs(ahead) < _ABREAST)
            reach = 0.0
            for index in sorted(np.flatnonzero(abreast & (aside >= 0)), key=aside.__getitem__):
                if aside[index] < reach + 1.3 * LANE_WIDTH:
                    stopped.add(int(index))
                    reach = aside[index]
    for row in stopped:
        straight[row].priority = -1
    return [
        Signal(ends[index], directions[index], LANE_WIDTH, np.array([k.STOP_SIGN]))
        for index in sorted(stopped)
    ]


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
