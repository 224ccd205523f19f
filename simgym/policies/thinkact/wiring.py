"""How a task that is not the arm meets the policy's inputs and outputs. Nothing imports torch."""

import math
from collections.abc import Mapping
from typing import Any, Self

import gymnasium as gym
import numpy as np
from PIL import Image

from simgym.errors import UserError
from simgym.policies.base import checked_part
from simgym.utils.arrays import Array, Columns
from simgym.utils.spaces import Space, as_parts, is_image

from .plan import Sizes

WIRING = "wiring"
"""The entry of a policy's `label_spec` that has the arguments of its `Wiring`."""
MIN_SIDE, _MAX_SIDE = 16, 96
_TOOL = 5
"""The task does not say where its tool is. So zeros stand for the pose and the opening, and the
plan's waypoints are whatever helps Act."""


class Wiring:
    """The first of `images` is the scene, and the last the wrist's. Both are stretched to squares
    of `side` pixels. The `vectors`, given with their sizes, are joined into `proprio`. Actions from
    `low` to `high` become [-1, 1]."""

    def __init__(
        self,
        images: list[str],
        side: int,
        vectors: dict[str, int],
        low: list[float],
        high: list[float],
    ) -> None:
        self.images, self.side, self._vectors = (images[0], images[-1]), side, vectors
        self._centre, self._half_range = np.add(high, low) / 2, np.subtract(high, low) / 2

    @classmethod
    def of(cls, label_spec: Mapping[str, Any]) -> Self | None:
        """Return a policy's wiring. One for the arm has none."""
        return cls(**label_spec[WIRING]) if WIRING in label_spec else None

    @staticmethod
    def find(space: Space, actions: gym.spaces.Box, has_words: bool) -> dict[str, Any]:
        """Return the arguments for the parts of `space`, or refuse them."""
        parts = dict(as_parts(space))
        images = sorted((k for k, v in parts.items() if is_image(v)), key=lambda k: "wrist" in k)
        if len(images) not in (1, 2) or any(parts[name].shape[2] != 3 for name in images):
            raise UserError(
                f"The thinkact policy needs one or two colour images, and got {images or 'none'}. "
                "The policies act and diffusion_policy take any parts."
            )
        side = int(np.clip(min(parts[images[0]].shape[:2]), MIN_SIDE, _MAX_SIDE))
        others = (name for name in parts if name not in [*images, *["instruction"] * has_words])
        vectors = {name: math.prod(parts[name].shape) for name in others}
        bounds = {"low": actions.low.tolist(), "high": actions.high.tolist()}
        return {"images": images, "side": side, "vectors": vectors} | bounds

    def sizes(self, label_spec: Mapping[str, Any]) -> Sizes:
        """Return the sizes of a policy with no Think, whose plans have one trait and one goal."""
        spec = label_spec.get("instruction", {})
        words, length = (
            (len(spec["vocabulary"]), spec["shape"][0]) if "vocabulary" in spec else (1, 2)
        )
        own = sum(self._vectors.values())
        tool = list(range(own, own + _TOOL))
        actions = len(self._centre)
        return Sizes(own + _TOOL, tool[:4], tool[4], actions, words, length, [], 0, 1, 1, [], [])

    def parts(self, obs: Mapping[str, Any]) -> Columns:
        """Return a batch of the task's observations as the arm's parts."""
        scene, wrist = (self._square(checked_part(obs[k], k, np.uint8)) for k in self.images)
        rows = len(scene)
        vectors = [checked_part(obs[k], k, np.float32).reshape(rows, -1) for k in self._vectors]
        proprio = np.hstack([*vectors, np.zeros((rows, _TOOL), np.float32)])
        has_words = "instruction" in obs and "instruction" not in self._vectors
        words = np.asarray(obs["instruction"]) if has_words else np.zeros((rows, 2), np.int64)
        return {"image": scene, "instruction": words, "proprio": proprio, "wrist_image": wrist}

    def _square(self, images: Array) -> Array:
        if images.shape[1:3] == (size := (self.side, self.side)):
            return images
        return np.array([Image.fromarray(one).resize(size, Image.Resampling.BOX) for one in images])

    def to_unit(self, actions: Array) -> Array:
        """Map the task's actions to [-1, 1]."""
        unit = (actions - self._centre) / np.maximum(self._half_range, 1e-12)
        return np.asarray(unit.clip(-1, 1), np.float32)

    def from_unit(self, actions: Array) -> Array:
        """Map actions in [-1, 1] to the task's."""
        return np.asarray(self._centre + self._half_range * actions, np.float32)
