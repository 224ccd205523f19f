"""What the cameras show, as labels: the flags, and where in the image each entity is."""

import math

import numpy as np

from simgym.camera.rig import Rig
from simgym.utils.arrays import Array

from ..model.optics import FIELD, TILT, YAWS
from ..model.scene import Scene
from ..settings import DriveSettings
from .flags import FLAGS, TRAITS, WEATHER, Frustum, look
from .planning import Plans

MOST = 24
VALUES = ("column", "row", "distance", "vx", "vy")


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
