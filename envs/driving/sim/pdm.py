"""NAVSIM's rules for the blame of a collision and for the time to collision.

They give `pdms_nc` and `pdms_ttc` alone. The task's own rule of blame is in infractions.py.
"""

import math

from simgym.jit import kernel

from ..model import kinds as k
from ..model.car import half_wheelbase
from ..model.geometry import (
    Pose,
    box_of,
    extents,
    hits_with_front,
    moved,
    overlap,
    pose_at,
    pose_of,
    seen_from,
)
from ..model.scene import DT, EGO, NONE, TRAIL_TICKS, Record, Scene
from ..terminations import off_road

NO_BLAME, FOR_OBJECT, FOR_ROAD_USER = k.codes(3)
_UNMET, _HARMLESS, _CLOSE_CALL = k.codes(3)
_STOPPED, _STOPPED_FOR_TTC = 0.05, 0.005
_AHEAD_COS = math.cos(math.radians(30))
_LAGS = (9, 6, 3, 0)
"""The ticks by which the ego is carried on."""
_EXPOSED_BITS = 2 ** (_LAGS[0] + 1) - 1
_STRAYING = 6.0
"""Within the longest lag, no grip takes the ego further than this from a straight course."""


@kernel
def _bearing(pose: Pose, ego: Record, other: Record) -> float:
    """The cosine of the angle at which the other's centre lies, from the rear axle."""
    ahead, left = seen_from(moved(pose, -half_wheelbase(ego), 0.0), other.x, other.y)
    return ahead / (math.hypot(ahead, left) + 1e-9)


@kernel
def _straddles(scene: Scene, ego: Record, offset: float) -> bool:
    lane = scene.lanes[ego.lane]
    frame = pose_at(scene.points, lane, ego.s, 0.0)
    _, reach = extents(frame, pose_of(ego), ego.half_length, ego.half_width)
    return bool(abs(offset) + reach > 0.5 * lane.width)


@kernel
def _is_in_junction(scene: Scene, ego: Record) -> bool:
    return bool(ego.gate != NONE and ego.s - half_wheelbase(ego) > scene.gates[ego.gate].at)


@kernel
def _is_to_blame(scene: Scene, ego: Record, other: Record, straddles: bool) -> bool:
    if ego.speed <= _STOPPED:
        return False
    if other.kind > k.ANIMAL or math.hypot(other.vx, other.vy) <= _STOPPED:
        return True
    if _bearing(pose_of(ego), ego, other) < -_AHEAD_COS:
        return False
    return straddles or hits_with_front(ego, other) or off_road(scene)


@kernel
def _look_back(scene: Scene, ego: Record, other: Record) -> None:
    """Whether the ego of a moment ago, carried on at its speed, meets the other as it is now.

    Looking back gives the other's real future. Its earliest such meeting decides for good.
    """
    episode = scene.episode
    for lag in _LAGS:
        tick = scene.status.tick - lag
        if other.threat != _UNMET and other.threat_tick <= tick:
            return
        then = scene.trail[tick % TRAIL_TICKS]
        if tick < 0 or then.speed < _STOPPED_FOR_TTC:
            continue
        pose = then.x, then.y, math.cos(then.heading), math.sin(then.heading)
        x, y, cos, sin = moved(pose, then.speed * lag * DT, 0.0)
        if overlap((x, y, cos, sin, ego.half_length, ego.half_width), box_of(other, 0.0)):
            least = -_AHEAD_COS if episode.exposed >> lag & 1 else _AHEAD_COS
            close = _bearing(pose, ego, other) > least
            episode.close_calls += int(close) - int(other.threat == _CLOSE_CALL)
            other.threat, other.threat_tick = _CLOSE_CALL if close else _HARMLESS, tick


@kernel
def record_tick(scene: Scene, offset: float) -> None:
    """Add the last tick to the statistics. The ego is `offset` metres from its lane's middle.

    `exposed` has a bit for each of the last ticks, which is set if the ego then straddled lanes
    or was in a junction. One who was `excused` for a collision is never blamed on the ego.
    """
    episode, ego = scene.episode, scene.users[EGO]
    straddles = _straddles(scene, ego, offset)
    exposed = straddles or _is_in_junction(scene, ego)
    episode.exposed = (2 * episode.exposed + exposed) & _EXPOSED_BITS
    own = ego.half_length + ego.half_width + _STRAYING
    for index in range(1, scene.status.users):
        other = scene.users[index]
        reach = own + other.half_length + other.half_width
        if (other.x - ego.x) ** 2 + (other.y - ego.y) ** 2 > reach**2 or other.mode == k.ABSENT:
            continue
        _look_back(scene, ego, other)
        if not other.excused and overlap(box_of(ego, 0.0), box_of(other, 0.0)):
            if _is_to_blame(scene, ego, other, straddles):
                blame = FOR_OBJECT if other.kind > k.ANIMAL else FOR_ROAD_USER
                episode.blame = max(episode.blame, blame)
            else:
                other.excused = True
