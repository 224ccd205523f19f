"""Drawing whole scenes from seeds."""

import math

import numpy as np

from simgym.jit import kernel
from simgym.utils.arrays import Array

from ..model.car import DRY_GRIP, RAIN_GRIP
from ..model.scene import (
    EPISODE,
    SPACING,
    SPARE_USERS,
    STATUS,
    Capacity,
    Record,
    Scene,
    scene_of,
)
from ..model.spawning import bernoulli, uniform
from . import names as n
from .junctions import junction_scene
from .roads import MOST_SPACING, either_side_scene, road_scene

_BLANK_STATUS, _BLANK_EPISODE = np.zeros(1, STATUS), np.zeros(1, EPISODE)


def capacity(vehicles: int | None) -> Capacity:
    """Return the room that any family needs."""
    vehicles = max(vehicles or 0, 20)
    # Two lanes make the longest road, and four the most points for a given length.
    points = int((5 * 700 + 3 * MOST_SPACING * (vehicles / 2 + 4)) / SPACING)
    return Capacity(18, points, 16, 4, 300, 160, 640, 1 + vehicles + SPARE_USERS)


@kernel
def _draw_weather(status: Record, family: int) -> None:
    hour = uniform(status, 0.0, 1.0)
    status.daylight = 0.0 if hour < 0.18 else min(1.0, 0.3 + 2.2 * (hour - 0.18))
    status.azimuth = uniform(status, -math.pi, math.pi)
    status.rain = uniform(status, 0.6, 1.0) * bernoulli(status, 0.2)
    status.fog = uniform(status, 1 / 90, 1 / 55) * (not status.rain and bernoulli(status, 0.08))
    if family >= n.FOLLOW_PICKUP:
        status.daylight = 0.0 if family == n.NIGHT_LEFT_TURN else 1.0
        status.rain, status.fog = 1.0 * (family == n.RAINY_STOP_LEFT), 0.0
    status.wet = 1.0 * (status.rain > 0)
    status.grip = RAIN_GRIP if status.rain else DRY_GRIP


@kernel
def begin_scene(scenes: Scene, env: int, seed: int, family: int) -> None:
    """Empty the scene `env`, seed it and draw its weather."""
    scenes.status[env], scenes.episode[env] = _BLANK_STATUS[0], _BLANK_EPISODE[0]
    scenes.status[env].random = seed
    _draw_weather(scenes.status[env], family)


@kernel
def generate(scenes: Scene, ids: Array, families: Array, seeds: Array, vehicles: int) -> None:
    """Draw the scenes `ids`, each from its code in `families` and its seed."""
    for number in range(len(ids)):
        env, family = ids[number], families[number]
        begin_scene(scenes, env, seeds[number], family)
        scene = scene_of(scenes, env)
        if family == n.EITHER_SIDE:
            either_side_scene(scene)
        elif family <= n.DOOR or family == n.FOLLOW_PICKUP:
            road_scene(scene, family, vehicles)
        else:
            junction_scene(scene, family)
