"""The one representation of a scene, generated or recorded, as arrays of records.

Units are metres, seconds and radians. A direction is a cosine and a sine. On a lane, `s` is the
distance along it and `d` the offset to its left.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from simgym.jit import inlined
from simgym.utils.arrays import Array

from .kinds import codes

Record = Any

DT = 0.1
"""Seconds a tick."""
SPACING = 2.0
"""Between a lane's points."""
FAR = 1e6
SENSING_RANGE = 100.0
"""The ego observes road users, gaps and lines up to this many metres away."""
EGO, NONE = codes(1)[0], codes(1)[0] - 1
TRAIL_TICKS = 32
SPARE_USERS = 2
"""Room for those that disturbances add."""


def record_type(reals: str, integers: str = "", real: type = np.float64) -> np.dtype[Any]:
    """Build a record's dtype from the names of its fields, which spaces separate.

    An integer is as wide as a real, or has the bytes that follow its colon. Checkpoints hold the
    changing records as bytes, so a new field of theirs takes the high bytes of an old one.
    """
    fields: list[tuple[str, Any]] = [(name, real) for name in reals.split()]
    for name, _, size in (field.partition(":") for field in integers.split()):
        fields.append((name, f"i{size or np.dtype(real).itemsize}"))
    return np.dtype(fields)


POINT = record_type("x y cos sin curvature speed offset", "command", np.float32)
"""`speed` is what the bends ahead allow. `offset` is from the middle of the marked lane, which a
recorded path does not keep to."""

LANE = record_type("width end", "first count left right oncoming gate")
"""One way through the scene: `count` points from `first`. Lanes that fork or merge share that
stretch. `left` and `right` are its neighbours, `oncoming` is 1 if there is a lane on its left to
pass in, or -1 on its right, and `gate` is its first. Traffic leaves the scene at its `end`."""

GATE = record_type("at exit arrival", "signal next rank:4 minor:4 conflicts taken")
"""Where a lane enters and leaves a junction. `conflicts` has a bit for each gate whose way crosses
or joins its own, and the higher `rank` has priority. It is `minor` if the map has any way that goes
first. `arrival` and `taken` are set by rules.py."""

# No record's fields may be the first of another's, or numba takes it for a supertype and warns.
SIGNAL = record_type("cos sin x y")
"""Where a light or a sign stands, and the direction of the traffic that it is for."""

EDGE = record_type("half_length x y cos sin", real=np.float32)

BLOCK = record_type("x y cos sin half_length half_width bottom top tone", "paint", np.float32)

USER = record_type(
    "x y cos sin vx vy half_length half_width speed acceleration s d aim desired_speed braking "
    "headway gap leader_speed waited height tone cue amount timer",
    "mode kind lane gate leader held act struck:1 excused:1 threat:2 threat_tick:4 "
    "log log_start log_count",
)
"""A road user or an obstacle. It drifts to the offset `aim`, and drives at `desired_speed` where it
can. It has `waited` at a stop line, and is `held` by a rule. `cue`, `amount` and `timer` belong to
its `act`. Its `log_count` rows of the log begin at the row `log`, and at the tick `log_start`.
It is `struck` while it touches the ego. `excused` and the `threat` are kept by pdm.py."""
BLANK_USER = np.zeros(1, USER)
for _name in ("lane", "gate", "leader"):
    BLANK_USER[_name] = NONE
BLANK_USER["gap"], BLANK_USER["braking"], BLANK_USER["headway"] = FAR, 2.5, 1.3

LOG = record_type("x y cos sin speed s raw_x raw_y", real=np.float32)
"""A smoothed state, and the position as the file has it."""

TRAIL = record_type("x y vx vy ax ay speed heading")

STATUS = record_type(
    "heading steering start progress goal limit seconds grip bias daylight azimuth rain fog wet",
    "tick clock light_clock last_clock route passing reactive in_rollout random "
    "lanes points gates signals edges blocks users",
)
"""`heading` and `steering` are the ego's. Along the lane `route`, it goes from `start` to `goal`
within `seconds`. `tick` counts from the episode's start, and the clocks from the log's. `passing`
is the side on which obstacles may be passed: 1 for the left, -1 for the right, or 0.
 `in_rollout` marks the expert's copy. The last seven count rows in use."""

EPISODE = record_type(
    "distance off_lane log_error",
    "failure finished people vehicles objects blameless red_lights stop_signs failed_yields "
    "off_road:4 forfeit:4 ended late uncomfortable close_calls:4 blame:2 exposed:2 "
    "log_ticks:4 off_log:4 gate",
)
"""The statistics of an episode. `forfeit` is the first removed rule that the ego broke, and `gate`
is the next whose line it has to cross. `close_calls`, `blame` and `exposed` are kept by sim/pdm.py.
`off_log` is set once an action has differed from the log's."""


class Capacity(NamedTuple):
    """How many rows a scene has room for."""

    lanes: int = 0
    points: int = 0
    gates: int = 0
    signals: int = 0
    ticks: int = 1
    edges: int = 0
    blocks: int = 0
    users: int = 0
    logs: int = 0


class Scene(NamedTuple):
    """One scene, or a batch of them with one more axis in front."""

    status: Record
    episode: Record
    users: Array
    order: Array
    """The users from the lowest x to the highest."""
    gates: Array
    trail: Array
    """The ego's last ticks, as a ring."""
    lanes: Array
    points: Array
    signals: Array
    colours: Array
    """[signals, ticks]"""
    edges: Array
    blocks: Array
    logs: Array

    @classmethod
    def empty(cls, count: int, room: Capacity) -> Self:
        """Allocate a batch of `count` scenes."""
        return cls(
            np.zeros(count, STATUS),
            np.zeros(count, EPISODE),
            np.zeros((count, room.users), USER),
            np.zeros((count, room.users), np.int64),
            np.zeros((count, room.gates), GATE),
            np.zeros((count, TRAIL_TICKS), TRAIL),
            np.zeros((count, room.lanes), LANE),
            np.zeros((count, room.points), POINT),
            np.zeros((count, room.signals), SIGNAL),
            np.zeros((count, room.signals, room.ticks), np.int8),
            np.zeros((count, room.edges), EDGE),
            np.zeros((count, room.blocks), BLOCK),
            np.zeros((count, room.logs), LOG),
        )

    def copy(self) -> Self:
        """Copy the arrays that change during an episode, and share the map and the logs."""
        return self._replace(**{name: getattr(self, name).copy() for name in CHANGING})


CHANGING = Scene._fields[:6]
"""The arrays that change during an episode."""


def positions_of(records: Array) -> Array:
    """Return the x and y [..., 2] of an array of records, as float64."""
    return np.stack([records["x"], records["y"]], -1, dtype=float)


@inlined
def scene_of(scenes: Scene, env: int) -> Scene:
    """Return one scene of a batch, as views."""
    return Scene(
        scenes.status[env],
        scenes.episode[env],
        scenes.users[env],
        scenes.order[env],
        scenes.gates[env],
        scenes.trail[env],
        scenes.lanes[env],
        scenes.points[env],
        scenes.signals[env],
        scenes.colours[env],
        scenes.edges[env],
        scenes.blocks[env],
        scenes.logs[env],
    )
