"""A recording as the arrays of a scene, in which any of its valid cars can be made the ego."""

import zlib
from dataclasses import replace

import numpy as np

from simgym.arrays import Array

from .. import kinds as k
from ..generated.scenes import DRY_GRIP
from ..scene import (
    BLANK_USER,
    EGO,
    GATE,
    LANE,
    NONE,
    POINT,
    SPACING,
    SPARE_USERS,
    Capacity,
    Record,
    Scene,
)
from . import lines
from .egos import LEAST_METRES, LEAST_SECONDS, Ego, find_ego
from .limits import check_limits
from .paths import LaneGraph, lay_path
from .recording import LANE_WIDTH, Recording, Signal, Track, UnusableError
from .scenery import lay_scenery, lay_signals
from .smoothing import smooth

_STANDS_WITHIN = 3.0
_JUNCTION, _STOP_SECONDS = 6.0, 6.0
_PLANNED_TICKS = 300


class Packed:
    """User 0 and its log are left for the ego."""

    def __init__(self, recording: Recording) -> None:
        check_limits(recording)
        self.shift = _recentre(recording)
        """What is added to a scene's positions to give the file's."""
        graph = LaneGraph(recording.lanes)
        first = min(int(track.steps.min()) for track in recording.tracks)
        last = max(int(track.steps.max()) for track in recording.tracks)
        tracks = [_throughout(t, first, last) if t.static else t for t in recording.tracks]
        logs = [smooth(track, recording.dt, first) for track in tracks]
        self._last_clock = max(start + len(log) - 1 for start, log in logs)
        ticks = 2 * self._last_clock + _PLANNED_TICKS if recording.signals else 1
        signals, self._colours = lay_signals(recording.signals, recording.dt, first, ticks)

        users, lanes = np.repeat(BLANK_USER, 1 + len(tracks)), np.zeros(len(tracks), LANE)
        paths: list[Array] = [np.zeros(0, POINT)]
        gates: list[tuple[float, int, int]] = []
        rows = points = 0
        for index, (track, (start, log)) in enumerate(zip(tracks, logs, strict=True)):
            user, lane = users[1 + index], lanes[index]
            _describe(user, track, log)
            user["log"], user["log_start"], user["log_count"] = rows, start, len(log)
            rows += len(log)
            moves = np.hypot(np.ptp(log["x"]), np.ptp(log["y"])) > _STANDS_WITHIN
            if moves and track.kind <= k.CYCLIST:
                path, lane["end"] = lay_path(log, graph)
                paths.append(path)
                crossed = _crossings(path, recording.signals)
                crossed = [(at, n) for at, n in crossed if self._obeys(user, log, at, n)]
                lane["first"], lane["count"], lane["width"] = points, len(path), LANE_WIDTH
                lane["left"] = lane["right"] = NONE
                lane["gate"], user["lane"] = len(gates) if crossed else NONE, index
                for number, (at, signal) in enumerate(crossed, 1):
                    gates.append((at, signal, len(gates) + 1 if number < len(crossed) else NONE))
                points += len(path)

        edges, blocks = lay_scenery(recording)
        self._arrays = {
            **{"users": users, "order": np.arange(len(users)), "gates": _gate_rows(gates)},
            **{"lanes": lanes, "points": np.concatenate(paths), "signals": signals},
            **{"edges": edges, "blocks": blocks, "logs": np.concatenate([log for _, log in logs])},
        }
        self.egos = self._find_egos(tracks, graph, recording.own_ego)
        """By their ids. The recording's own car is first."""
        sizes = {name: len(self._arrays[name]) for name in Capacity._fields if name != "ticks"}
        self.capacity = Capacity(**sizes | {"ticks": ticks, "users": len(users) + SPARE_USERS})

    def _obeys(self, user: Record, log: Array, at: float, signal: int) -> bool:
        """A light that a recorded car ran is taken not to be meant for it."""
        beyond = np.flatnonzero(log["s"] + user["half_length"] > at)
        if len(beyond) == len(log):
            return False
        return not len(beyond) or self._colours[signal, user["log_start"] + beyond[0]] != k.RED

    def _find_egos(self, tracks: list[Track], graph: LaneGraph, own: str | None) -> dict[str, Ego]:
        users, logs, edges = (self._arrays[name] for name in ("users", "logs", "edges"))
        speeds = users["wish"][users["lane"] != NONE]
        pace = float(np.percentile(speeds, 90)) if len(speeds) else 0.0
        found = {
            track.id: find_ego(users, logs, edges, graph, index, pace)
            for index, track in sorted(enumerate(tracks, 1), key=lambda pair: pair[1].id != own)
        }
        if not any(found.values()):
            raise UnusableError(
                f"none of its cars can be the ego: one must drive {LEAST_METRES:g} m and "
                f"{LEAST_SECONDS:g} s on the map's lanes"
            )
        return {name: ego for name, ego in found.items() if ego}

    def lay(self, scenes: Scene, env: int, number: int, reactive: bool) -> None:
        """Make the scene `env` this recording, with its ego of that `number`."""
        ego = list(self.egos.values())[number]
        scenes.status[env] = scenes.tally[env] = 0
        status, users = scenes.status[env], scenes.users[env]
        for name, array in self._arrays.items():
            getattr(scenes, name)[env, : len(array)] = array
            if name not in ("order", "logs"):
                status[name] = len(array)
        count, ticks = self._colours.shape
        scenes.colours[env, :count] = self._colours[:, -1:]
        scenes.colours[env, :count, :ticks] = self._colours

        users[EGO] = users[ego.user]
        users["log_count"][ego.user] = 0
        own = users[EGO]
        state = self._arrays["logs"][own["log"] + ego.row]
        for name in ("x", "y", "cos", "sin", "speed", "s"):
            own[name] = state[name]
        status["clock"] = status["light_clock"] = own["log_start"] + ego.row
        status["route"], status["last_clock"], status["reactive"] = (
            own["lane"],
            self._last_clock,
            reactive,
        )
        status["goal"], status["seconds"], status["limit"] = ego.goal, ego.seconds, ego.limit
        status["grip"], status["daylight"] = DRY_GRIP, 1.0
        gate = scenes.lanes["gate"][env, own["lane"]]
        while gate != NONE:
            at, signal, following = scenes.gates[env, gate][["at", "signal", "next"]].tolist()
            if at > own["s"] + own["half_length"]:
                own["gate"] = gate if own["gate"] == NONE else own["gate"]
                # The recorded driver may have rolled through a stop sign, which the ego may not.
                stops = at < ego.goal + _JUNCTION and self._colours[signal, 0] == k.STOP_SIGN
                status["seconds"] += _STOP_SECONDS * stops
            gate = following


def _recentre(recording: Recording) -> Array:
    """Move it near the origin, where 32 bits are exact enough. Return what was taken off."""
    shift: Array = np.round(np.mean([track.positions[0] for track in recording.tracks], 0))
    for track in recording.tracks:
        track.positions = track.positions - shift
    for lane in recording.lanes.values():
        lane.centre = lane.centre - shift
    for marking in recording.markings:
        marking.line = marking.line - shift
    for signal in recording.signals:
        signal.centre = signal.centre - shift
    recording.edges = [edge - shift for edge in recording.edges]
    return shift


def _throughout(track: Track, first: int, last: int) -> Track:
    twice = {"positions": track.positions[[0, 0]], "headings": track.headings[[0, 0]]}
    return replace(track, steps=np.array([first, last]), **twice)


def _describe(user: Record, track: Track, log: Array) -> None:
    length, width, height = k.SIZES[track.kind]
    if track.size and min(track.size) > 0:
        length, width = track.size
    user["half_length"], user["half_width"], user["height"] = length / 2, width / 2, height
    user["kind"], user["tone"] = track.kind, zlib.crc32(track.id.encode(errors="replace")) / 2**32
    user["x"], user["y"], user["wish"] = log["x"][0], log["y"][0], log["speed"].max()
    user["headway"] = 1.0


def _crossings(path: Array, signals: list[Signal]) -> list[tuple[float, int]]:
    """Where a path crosses the lines of signals that are for it, in order."""
    places, found = np.c_[path["x"], path["y"]], []
    for index, signal in enumerate(signals):
        ahead = (places - signal.centre) @ signal.direction
        for point in np.flatnonzero((ahead[:-1] < 0) & (ahead[1:] >= 0)):
            aside = (places[point] - signal.centre) @ lines.left_of(signal.direction)
            square = ahead[point + 1] - ahead[point] > 0.7 * SPACING
            if square and abs(aside) < signal.width / 2 and path["command"][point] in signal.turns:
                found.append((point * SPACING - ahead[point], index))
    # Of two signals on one line, such as a light and the sign for when it is off, the light rules.
    found.sort(key=lambda pair: bool(signals[pair[1]].colours[0] == k.STOP_SIGN))
    kept: list[tuple[float, int]] = []
    for at, index in found:
        if all(abs(at - other) > _JUNCTION for other, _ in kept):
            kept.append((at, index))
    return sorted(kept)


def _gate_rows(gates: list[tuple[float, int, int]]) -> Array:
    rows = np.zeros(len(gates), GATE)
    if gates:
        rows["at"], rows["signal"], rows["next"] = zip(*gates, strict=True)
    rows["exit"] = rows["at"] + _JUNCTION / 2
    return rows
