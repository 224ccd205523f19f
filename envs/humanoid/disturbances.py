"""Disturbances of what the IMU and the encoders read, before any observation is made of it.

So every value that a reading goes into is wrong in the same way, as on a real robot. The reference
and the last action are not sensed, and stay as they are.
"""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from simgym.config import Config
from simgym.disturbances.base import Parts, World
from simgym.disturbances.delays import Delay
from simgym.utils.arrays import Array

from .observations import observe_readings
from .onboard.rotations import from_vector, mix, multiply
from .sim.link import OnHumanoid


class _OnSensors(OnHumanoid):
    """A row of readings is `qpos`, `qvel` and the ankles' places in the pelvis's frame."""

    needs = "the humanoid, and to be among its own settings"

    @classmethod
    def fits(cls, world: World) -> bool:
        return not world.wrapped and super().fits(world)

    def true_readings(self, ids: Array) -> Array:
        task = self.world.task
        return np.hstack([task.qpos[ids], task.qvel[ids], task.episodes.feet[ids].reshape(-1, 6)])

    def show(self, readings: Array, parts: Parts, ids: Array) -> None:
        task: Any = self.world.task
        frames = np.minimum(task.episodes.frame, task.link.lost_at)[ids]
        seen = parts["proprio"], parts["error"]
        observe_readings(task.body, task.reference, frames, readings, task.last_action[ids], *seen)


class SensorDelay(_OnSensors):
    """The readings are old, by any share of a step. To a policy, late motor targets are alike."""

    Values = Delay
    harsh: ClassVar = {"ms": 100.0}
    is_random = False

    def setup(self) -> None:
        model, self.step_ms = self.world.task.model, 1000 * self.world.control_dt
        slots, width = int(self.values.ms / self.step_ms) + 2, model.nq + model.nv + 6
        self.ring, self.age = self.keep("ring", slots, width), self.keep("age", dtype=int)
        self.ms = self.keep("ms", report=True)

    def reset(self, ids: Array) -> None:
        self.ms[ids], self.age[ids] = self.size_of("ms", ids), 0

    def readings(self, ids: Array) -> Array:
        """Until an episode is as old as the delay, they are those that it began with."""
        steps, share = np.divmod(self.ms[ids] / self.step_ms, 1)
        newer, older = (
            self.ring[ids, np.maximum(self.age[ids] - back, 0) % self.ring.shape[1]]
            for back in (steps.astype(int), steps.astype(int) + 1)
        )
        return mix(newer, older, share[:, None])

    def sense(self, parts: Parts, present: Parts, ids: Array, first: Array) -> None:
        self.age[ids] += ~first
        self.ring[ids, self.age[ids] % self.ring.shape[1]] = self.true_readings(ids)
        self.show(self.readings(ids), parts, ids)


class ImuNoise(_OnSensors):
    """Each reading of the pelvis's orientation has its own error."""

    class Values(Config):
        radians: float = Field(0.0, ge=0, le=1)
        """The standard deviation about each axis."""

    harsh: ClassVar = {"radians": 0.2}

    def setup(self) -> None:
        self.radians = self.keep("radians", report=True)

    def reset(self, ids: Array) -> None:
        self.radians[ids] = self.size_of("radians", ids)

    def sense(self, parts: Parts, present: Parts, ids: Array, first: Array) -> None:
        delay = self.world.task.disturbance_suite.members.get("sensor_delay")
        readings = (
            delay.readings(ids) if isinstance(delay, SensorDelay) else self.true_readings(ids)
        )
        errors = self.radians[ids, None] * self.streams.normal(ids, 3)
        readings[:, 3:7] = multiply(readings[:, 3:7], from_vector(errors))
        self.show(readings, parts, ids)
