"""What the cameras show, as labels: the twelve critical-object flags, and where each entity is.

A flag is set only by something that a camera can see.
"""

import math
from typing import NamedTuple

import numpy as np

from simgym.camera.rig import Rig
from simgym.jit import kernel
from simgym.utils.arrays import Array

from ..model import kinds as k
from ..model.geometry import pose_of, rotated_into, seen_from
from ..model.optics import (
    EYE_HEIGHT,
    FIELD,
    LIGHT_HEIGHT,
    SIGN_HEIGHT,
    TILT,
    YAWS,
    visibility,
)
from ..model.rules import shown, time_to, to_line
from ..model.scene import EGO, NONE, Record, Scene, scene_of
from ..settings import DriveSettings
from . import causes as c
from .planning import Plans

FLAGS = (
    *("nearby_vehicle", "pedestrian", "cyclist", "construction", "traffic_element"),
    *("weather_condition", "road_hazard", "emergency_vehicle", "animal", "special_vehicle"),
    *("conflicting_vehicle", "door_opening_vehicle"),
)
NEARBY, PEDESTRIAN, CYCLIST, CONSTRUCTION, ELEMENT, WEATHER, HAZARD, EMERGENCY = k.codes(8)
ANIMAL, SPECIAL, CONFLICTING, DOOR, VEHICLE, CAUSE = k.codes(14)[8:]
TRAITS = (*FLAGS, "vehicle", "cause", "green", "yellow", "red", "stop_sign")
"""What can be said of one visible road user or signal."""

FLAG_OF_KIND = (
    *(NEARBY, NEARBY, SPECIAL, SPECIAL, EMERGENCY, NEARBY, CYCLIST, PEDESTRIAN, ANIMAL),
    *(CONSTRUCTION, CONSTRUCTION, HAZARD, DOOR),
)
_RANGES = (40.0, 45.0, 45.0, 55.0, 65.0, 0.0, 35.0, 65.0, 45.0, 55.0, 60.0, 35.0)
"""How far away something still sets each flag."""
_RANGE = 80.0
"""Of a signal's or a vehicle's other traits, and of the flag of a vehicle that is the cause."""
_CONFLICT_SECONDS = 5.0

MOST = 24
VALUES = ("column", "row", "distance", "vx", "vy")


class Frustum(NamedTuple):
    """What the cameras' frames take in."""

    yaws: Array
    """The cameras' directions, in radians."""
    down: float
    up: float
    """The slopes of the lowest and the highest ray."""


@kernel
def _hides(user: Record, ego: Record, x: float, y: float, z: float) -> bool:
    """Whether it cuts the line from the cameras to a point."""
    start, end = seen_from(pose_of(user), ego.x, ego.y), seen_from(pose_of(user), x, y)
    enter, leave = 0.0, 1.0
    for axis, half in enumerate((user.half_length, user.half_width)):
        span = end[axis] - start[axis] + 1e-9
        a, b = (-half - start[axis]) / span, (half - start[axis]) / span
        enter, leave = max(enter, min(a, b)), min(leave, max(a, b))
    lowest = EYE_HEIGHT + (z - EYE_HEIGHT) * (leave if z < EYE_HEIGHT else enter)
    return bool(enter < leave and lowest < user.height)


@kernel
def _sees(scene: Scene, frustum: Frustum, point: tuple[float, float, float], own: int) -> bool:
    """The user `own` is not counted as being in the way."""
    ego, (x, y, z) = scene.users[EGO], point
    ahead, left = seen_from(pose_of(ego), x, y)
    distance, framed = math.hypot(ahead, left), False
    for yaw in frustum.yaws:
        depth = ahead * math.cos(yaw) + left * math.sin(yaw)
        within = depth >= distance * math.cos(math.radians(FIELD / 2))
        framed = framed or (within and frustum.down * depth < z - EYE_HEIGHT < frustum.up * depth)
    if not framed or distance > 1.4 * visibility(scene.status):
        return False
    for index in range(1, scene.status.users):
        user = scene.users[index]
        if index != own and user.mode != k.ABSENT and _hides(user, ego, x, y, z):
            return False
    return True


@kernel
def _conflicts(scene: Scene, ego: Record, other: Record) -> bool:
    """Whether its way through the junction meets the ego's, and it comes first or has priority."""
    if ego.gate == NONE or other.gate == NONE or other.mode != k.DRIVING or other.held:
        return False
    own, theirs = scene.gates[ego.gate], scene.gates[other.gate]
    gap = to_line(theirs, other)
    first = gap < 0 or theirs.rank > own.rank or other.kind == k.AMBULANCE
    soon = time_to(gap, other.speed, other.desired_speed) < _CONFLICT_SECONDS
    return bool(own.conflicts >> other.gate & 1 and first and soon)


@kernel
def _place(ego: Record, point: tuple[float, float, float], place: Array) -> None:
    place[0], place[1] = seen_from(pose_of(ego), point[0], point[1])
    place[2] = point[2] - EYE_HEIGHT


@kernel
def _look_at_signal(scene: Scene, frustum: Frustum, place: Array, traits: Array) -> None:
    ego, index = scene.users[EGO], scene.gates[scene.episode.gate].signal
    signal, colour = scene.signals[index], shown(scene, index)
    point = signal.x, signal.y, SIGN_HEIGHT if colour == k.STOP_SIGN else LIGHT_HEIGHT
    distance = math.hypot(signal.x - ego.x, signal.y - ego.y)
    if distance < _RANGE and _sees(scene, frustum, point, NONE):
        _place(ego, point, place)
        traits[ELEMENT], traits[CAUSE + colour] = distance < _RANGES[ELEMENT], colour != k.DARK


@kernel
def look(
    scenes: Scene, frustum: Frustum, causes: Array, subjects: Array, places: Array, traits: Array
) -> None:
    """Fill in the rows of the road users that a camera sees. The ego's row is the next signal's.

    Args:
        places: [envs, users, 5]: ahead of, left of and above the cameras, and the velocity.
        traits: [envs, users, TRAITS].
    """
    for env in range(len(traits)):
        scene = scene_of(scenes, env)
        status, ego = scene.status, scene.users[EGO]
        if scene.episode.gate != NONE and scene.gates[scene.episode.gate].signal != NONE:
            _look_at_signal(scene, frustum, places[env, EGO], traits[env, EGO])
        rival = subjects[env] if causes[env] in (c.GIVE_WAY, c.CROSSING, c.CUTTING_IN) else NONE
        for index in range(1, status.users):
            user, place, row = scene.users[index], places[env, index], traits[env, index]
            distance, own = math.hypot(user.x - ego.x, user.y - ego.y), FLAG_OF_KIND[user.kind]
            vehicle, point = user.kind < k.CYCLIST, (user.x, user.y, 0.75 * user.height)
            if user.mode == k.ABSENT or distance > (_RANGE if vehicle else _RANGES[own]):
                continue
            if _sees(scene, frustum, point, index):
                _place(ego, point, place)
                place[3], place[4] = rotated_into(pose_of(ego), user.vx, user.vy)
                row[VEHICLE], row[CAUSE] = vehicle, index == subjects[env]
                row[own] = distance < _RANGES[own] or row[CAUSE]
                if vehicle:
                    row[NEARBY] |= distance < _RANGES[NEARBY]
                    near = distance < _RANGES[CONFLICTING]
                    row[CONFLICTING] = index == rival or (near and _conflicts(scene, ego, user))


class Sightings:
    """Finds what the cameras of a batch show, without rendering it."""

    def __init__(self, scenes: Scene, settings: DriveSettings, rig: Rig | None) -> None:
        self._rig = rig
        self._scenes, self._half = scenes, math.radians(settings.vertical_field / 2)
        yaws, tilt = np.radians([YAWS[name] for name in settings.cameras]), math.radians(TILT)
        self._frustum = Frustum(yaws, math.tan(-self._half - tilt), math.tan(self._half - tilt))

    def labels(self, plans: Plans) -> dict[str, Array]:
        """Return the labels `critical_objects`, `sightings` and `traits`."""
        status, (envs, users) = self._scenes.status, self._scenes.users.shape
        rows = envs, max(users, MOST)
        places, traits = np.zeros((*rows, 5), np.float32), np.zeros((*rows, len(TRAITS)), bool)
        look(self._scenes, self._frustum, plans.cause, plans.subject, places, traits)
        flags = traits.max(1)[:, : len(FLAGS)]
        flags[:, WEATHER] = (status["rain"] > 0) | (status["fog"] > 1 / 150)
        distances = np.where(traits.any(2), np.hypot(places[..., 0], places[..., 1]), np.inf)
        nearest = np.arange(envs)[:, None], distances.argsort(1, stable=True)[:, :MOST]
        seen, sightings = np.isfinite(distances[nearest]), np.zeros((envs, MOST, 5), np.float32)
        found = places[nearest][seen]
        pixels = self._project(found, seen.nonzero()[0])
        sightings[seen] = np.c_[pixels, distances[nearest][seen], found[:, 3:]]
        return {"critical_objects": flags, "sightings": sightings, "traits": traits[nearest]}

    def _project(self, places: Array, envs: Array) -> Array:
        """Columns and rows, as shares of the width and height of the cameras side by side."""
        turned = (places[:, :2] @ [1, 1j])[:, None] * np.exp(-1j * self._frustum.yaws)
        camera = turned.real.argmax(1)
        level = turned[np.arange(len(places)), camera]
        tilted = (level.real + 1j * places[:, 2]) * np.exp(1j * math.radians(TILT))
        seen = np.stack([-level.imag, tilted.imag, -tilted.real], 1)  # right, up and back
        if self._rig:
            moved = seen - self._rig.shift["image"][envs]
            seen = (moved[:, None] @ self._rig.rotation["image"][envs])[:, 0]
        left = seen[:, 0] / seen[:, 2] / math.tan(math.radians(FIELD / 2))
        up = -seen[:, 1] / seen[:, 2] / math.tan(self._half)
        column = (camera + (1 - left.clip(-1, 1)) / 2) / len(self._frustum.yaws)
        return np.stack([column, (1 - up.clip(-1, 1)) / 2], 1)
