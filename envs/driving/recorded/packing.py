"""A recording as the arrays of a scene, in which any of its valid cars can be made the ego."""

import zlib
from dataclasses import replace

import numpy as np

from simgym.utils.arrays import Array

from ..model import kinds as k
from ..model.scene import BLANK_USER, GATE, LANE, NONE, POINT, Record
from .egos import LEAST_METRES, LEAST_SECONDS, Ego, find_ego
from .ground import driven_by
from .limits import check_limits
from .paths import LaneGraph, lay_gates, lay_path, smooth
from .recording import LANE_WIDTH, Recording, Signal, Track, UnusableError
from .replay import Replay
from .scenery import lay_edges, lay_scenery, lay_signals
from .shifting import recentre

_STANDS_WITHIN = 3.0
_PLANNED_TICKS = 300


class Packed:
    """A recording as the arrays of a scene. User 0 is left for the ego."""

    def __init__(self, recording: Recording, content: str) -> None:
        check_limits(recording)
        self.content = content
        """A hash of the recording's files."""
        self.shift = recentre(recording)
        """What is added to a scene's positions to give the file's."""
        graph = LaneGraph(recording.lanes)
        first = min(int(track.steps.min()) for track in recording.tracks)
        last = max(int(track.steps.max()) for track in recording.tracks)
        tracks = [_throughout(t, first, last) if t.static else t for t in recording.tracks]
        logs = [smooth(track, recording.dt, first) for track in tracks]
        self._last_clock = max(start + len(log) - 1 for start, log in logs)
        ticks = 2 * self._last_clock + _PLANNED_TICKS if recording.signals else 1
        signals, colours = lay_signals(recording.signals, recording.dt, first, ticks)

        self._arrays = {"signals": signals, "colours": colours}
        self._arrays |= _lay_users(tracks, logs, graph, recording.signals, colours)
        self.own_ego = recording.own_ego
        self.egos = self._find_egos(tracks, graph, lay_edges(recording.edges)[0])
        """By their ids. They are found on the map as the file has it."""
        self.slots = len(tracks)
        driven = [
            driven_by(user, log)
            for user, (_, log) in zip(self._arrays["users"][1:], logs, strict=True)
            if user["lane"] != NONE and user["kind"] < k.CYCLIST
        ]
        self._arrays["edges"], self._arrays["blocks"] = lay_scenery(recording, driven)

    def _find_egos(self, tracks: list[Track], graph: LaneGraph, edges: Array) -> dict[str, Ego]:
        users, logs = self._arrays["users"], self._arrays["logs"]
        speeds = users["desired_speed"][users["lane"] != NONE]
        pace = float(np.percentile(speeds, 90)) if len(speeds) else 0.0
        found = {
            track.id: find_ego(users, logs, edges, graph, index, pace)
            for index, track in enumerate(tracks, 1)
        }
        if not any(found.values()):
            raise UnusableError(
                f"none of its cars can be the ego: one must drive {LEAST_METRES:g} m and "
                f"{LEAST_SECONDS:g} s on the map's lanes"
            )
        return {name: ego for name, ego in found.items() if ego}

    def episode(self, ego_id: str, reactive: bool) -> Replay:
        """Return the episode with that car as its ego."""
        ego = self.egos[ego_id]
        return Replay(self._arrays, ego, self.egos.values(), self._last_clock, reactive)


def _throughout(track: Track, first: int, last: int) -> Track:
    steps, twice = np.array([first, last]), [0, 0]
    return replace(
        track, steps=steps, positions=track.positions[twice], headings=track.headings[twice]
    )


def _lay_users(
    tracks: list[Track],
    logs: list[tuple[int, Array]],
    graph: LaneGraph,
    signals: list[Signal],
    colours: Array,
) -> dict[str, Array]:
    """Each vehicle that moves gets a lane of its own, which is its path."""
    users, lanes = np.repeat(BLANK_USER, 1 + len(tracks)), np.zeros(len(tracks), LANE)
    lanes["width"], lanes["left"], lanes["right"] = LANE_WIDTH, NONE, NONE
    paths, gates, rows = [np.zeros(0, POINT)], np.zeros(0, GATE), 0
    for index, (track, (start, log)) in enumerate(zip(tracks, logs, strict=True)):
        user, lane = users[1 + index], lanes[index]
        _describe(user, track, log)
        user["log"], user["log_start"], user["log_count"] = rows, start, len(log)
        rows += len(log)
        moves = np.hypot(np.ptp(log["x"]), np.ptp(log["y"])) > _STANDS_WITHIN
        if track.kind <= k.CYCLIST and moves:
            path, lane["end"] = lay_path(log, graph)
            own = lay_gates(user, log, path, signals, colours, len(gates))
            lane["count"], lane["gate"] = len(path), len(gates) if len(own) else NONE
            user["lane"], gates = index, np.append(gates, own)
            paths.append(path)
    lanes["first"] = lanes["count"].cumsum() - lanes["count"]
    return {
        **{"users": users, "lanes": lanes, "gates": gates},
        **{"points": np.concatenate(paths), "logs": np.concatenate([log for _, log in logs])},
    }


def _describe(user: Record, track: Track, log: Array) -> None:
    length, width, height = k.SIZES[track.kind]
    if track.size and min(track.size) > 0:
        length, width = track.size
    user["half_length"], user["half_width"], user["height"] = length / 2, width / 2, height
    user["kind"], user["tone"] = track.kind, zlib.crc32(track.id.encode(errors="replace")) / 2**32
    user["x"], user["y"], user["desired_speed"] = log["x"][0], log["y"][0], log["speed"].max()
    user["headway"] = 1.0
