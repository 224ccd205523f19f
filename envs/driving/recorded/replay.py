"""One ego's episode of a recording, with only what can be seen from its route."""

from collections.abc import Iterable, Mapping

import numpy as np

from simgym.jit import kernel
from simgym.utils.arrays import Array

from ..model import kinds as k
from ..model.car import DRY_GRIP
from ..model.scene import (
    DT,
    EGO,
    EPISODE,
    NONE,
    SPACING,
    SPARE_USERS,
    STATUS,
    Capacity,
    Scene,
    positions_of,
)
from .allowances import fair_line, trim_grazed, within_grip
from .egos import Ego

SIGHT, _ASTRAY, _EVERY = 130.0, 8.0, 5
"""What is kept is within sight of an ego that strays so far from every fifth point of its route."""
_STOP_SECONDS = 6.0
_SPARE_SECONDS = 15.0
"""Hazards add to the time limit, and the expert's plan looks beyond it."""


class Replay:
    """The arrays of a scene, cut from the `whole` recording's in place and in time."""

    def __init__(
        self,
        whole: Mapping[str, Array],
        ego: Ego,
        egos: Iterable[Ego],
        last_clock: int,
        reactive: bool,
    ):
        self._arrays, self._status = dict(whole), np.zeros(1, STATUS)
        self._episode, status = np.zeros(1, EPISODE), self._status[0]
        user = whole["users"][ego.user]
        lane = whole["lanes"][user["lane"]]
        path = whole["points"][lane["first"] :][: lane["count"]]
        logged = whole["logs"][user["log"] :][: user["log_count"]]
        log = within_grip(logged, ego.row, ego.goal, path)
        self._episode["off_log"] = log is not logged
        status["clock"], status["last_clock"] = user["log_start"] + ego.row, last_clock
        status["goal"], status["limit"], status["reactive"] = ego.goal, ego.limit, reactive
        status["seconds"] = ego.seconds + max(len(log) - len(logged), 0) * DT
        status["grip"], status["daylight"] = DRY_GRIP, 1.0

        self._arrays["colours"] = whole["colours"][:, -1:]
        if status["clock"] < whole["colours"].shape[1]:
            self._arrays["colours"] = whole["colours"][:, status["clock"] :]
        fronts = log["s"][ego.row :] + user["half_length"]
        counted = self._judge_gates(lane["gate"], fronts, ego.goal + user["half_length"])
        ticks = int((status["seconds"] + _SPARE_SECONDS) / DT)
        first, last = int(log["s"][ego.row] / SPACING), int(ego.goal / SPACING)
        route = positions_of(path[first : last + _EVERY + 1 : _EVERY])
        places = self._cut_users(route, ego.user, log, ticks)
        self.others = [
            other._replace(user=int(places[other.user]))
            for other in egos
            if other is not ego
            and places[other.user] != NONE
            and whole["users"]["log_start"][other.user] + other.row <= status["clock"]
        ]
        """The other valid egos whose episodes have begun by this one's start, as its users."""
        self._cut_lanes(counted)
        self._cut_map(route, ticks)
        self._seat_ego(int(places[ego.user]), ego.row)

        sizes = {name: len(self._arrays[name]) for name in Capacity._fields if name != "ticks"}
        for name in sizes.keys() - {"logs"}:
            status[name] = sizes[name]
        sizes["users"] += SPARE_USERS
        self.capacity = Capacity(ticks=self._arrays["colours"].shape[1], **sizes)

    def _judge_gates(self, first: int, fronts: Array, end: float) -> Array:
        """Return the mask of the gates that count. The ego's begin at the gate `first`, and its
        front goes along its log's `fronts` to the s `end`."""
        gates = self._arrays["gates"] = self._arrays["gates"].copy()
        counted, index = np.ones(len(gates), bool), first
        while index != NONE:
            gate = gates[index]
            colours = self._arrays["colours"][gate["signal"]]
            line = fair_line(gate["at"], fronts, colours) if gate["at"] > fronts[0] else None
            if line is None:
                counted[index] = False
            else:
                gate["at"] = line
                # The recorded driver may have rolled through a stop sign where the ego stops.
                if colours[0] == k.STOP_SIGN and line < end:
                    self._status["seconds"] += _STOP_SECONDS
            index = gate["next"]
        return counted

    def _cut_users(self, route: Array, own: int, log: Array, ticks: int) -> Array:
        """Keep those who may come into sight, with the episode's rows of their logs, and all of
        the ego's `log`. That is the user `own`. Return each user's new index, or `NONE`."""
        users, logs, lanes, points = (self._arrays[n] for n in ("users", "logs", "lanes", "points"))
        now = self._status["clock"][0] - users["log_start"]
        starts, ends = (np.clip(now + later, 0, users["log_count"]) for later in (0, ticks))
        seen = _any_of(_in_sight(logs, route), users["log"] + starts, ends - starts)
        on_path = _any_of(_in_sight(points, route), lanes["first"], lanes["count"])
        seen |= (users["lane"] != NONE) & on_path[users["lane"]] & (ends > starts)
        seen[EGO], starts[own] = True, 0
        pieces = [
            log if index == own else logs[users["log"][index] :][starts[index] : ends[index]]
            for index in np.flatnonzero(seen)
        ]
        kept = self._arrays["users"] = users[seen]
        kept["log_count"] = counts = np.array([len(piece) for piece in pieces])
        kept["log"], kept["log_start"] = counts.cumsum() - counts, kept["log_start"] + starts[seen]
        self._arrays["logs"], self._arrays["order"] = np.concatenate(pieces), np.arange(len(kept))
        return np.asarray(np.where(seen, seen.cumsum() - 1, NONE))

    def _cut_lanes(self, counted: Array) -> None:
        """Keep the users' own lanes, and those of their gates that are `counted`."""
        users, gates = self._arrays["users"], self._arrays["gates"]
        drives = users["lane"] != NONE
        lanes = self._arrays["lanes"][users["lane"][drives]]
        users["lane"][drives] = np.arange(len(lanes))
        paths = [self._arrays["points"][first:][:n] for first, n in lanes[["first", "count"]]]
        lanes["first"] = lanes["count"].cumsum() - lanes["count"]
        rows: list[int] = []
        following: list[int] = []
        for number in np.flatnonzero(lanes["gate"] != NONE):
            index, first = lanes["gate"][number], len(rows)
            while index != NONE:
                rows += [index] * int(counted[index])
                index = gates["next"][index]
            lanes["gate"][number] = first if len(rows) > first else NONE
            following += [*range(first + 1, len(rows)), NONE][: len(rows) - first]
        gates = gates[rows]
        gates["next"] = following
        self._arrays |= {"lanes": lanes, "points": np.concatenate(paths), "gates": gates}

    def _cut_map(self, route: Array, ticks: int) -> None:
        arrays = self._arrays
        for name in ("edges", "blocks"):
            seen = _in_sight(arrays[name], route, arrays[name]["half_length"])
            arrays[name] = arrays[name].compress(seen)
        seen, signal = _in_sight(arrays["signals"], route), arrays["gates"]["signal"]
        seen[signal] = True
        arrays["gates"]["signal"] = seen.cumsum()[signal] - 1
        arrays["signals"] = arrays["signals"][seen]
        arrays["colours"] = arrays["colours"][seen, : ticks if seen.any() else 1]

    def _seat_ego(self, index: int, row: int) -> None:
        users, logs = self._arrays["users"], self._arrays["logs"]
        trim_grazed(users, logs, users[index], row)
        users[EGO] = users[index]
        users["log_count"][index] = 0
        own = users[EGO]
        for name in ("x", "y", "cos", "sin", "speed", "s"):
            own[name] = logs[name][own["log"] + row]
        self._status["route"], own["gate"] = own["lane"], self._arrays["lanes"]["gate"][own["lane"]]

    def lay(self, scenes: Scene, env: int, _seed: int) -> None:
        """Make the scene `env` this episode, in which nothing is drawn."""
        scenes.status[env], scenes.episode[env] = self._status[0], self._episode[0]
        for name, array in self._arrays.items():
            if name == "colours":
                scenes.colours[env, : len(array)] = array[:, -1:]
                scenes.colours[env, : len(array), : array.shape[1]] = array
            else:  # Numpy would copy records one field at a time.
                getattr(scenes, name)[env, : len(array)].view(np.uint8)[:] = array.view(np.uint8)


@kernel
def _mark_near(places: Array, reaches: Array, route: Array, near: Array) -> None:
    for index in range(len(places)):
        for point in range(len(route)):
            x, y = places[index, 0] - route[point, 0], places[index, 1] - route[point, 1]
            if x * x + y * y < reaches[index] ** 2:
                near[index] = True
                break


def _in_sight(records: Array, route: Array, sizes: Array | float = 0.0) -> Array:
    near = np.zeros(len(records), bool)
    reaches = np.full(len(records), SIGHT + _ASTRAY + _EVERY * SPACING / 2) + sizes
    _mark_near(positions_of(records), reaches, route, near)
    return near


def _any_of(marks: Array, firsts: Array, counts: Array) -> Array:
    """Whether any of `counts` marks from each of `firsts` is set."""
    totals = np.concatenate([[0], marks.cumsum()])
    return np.asarray(totals[firsts + counts] > totals[firsts])
