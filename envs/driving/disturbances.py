"""The disturbances of the driving task."""

from typing import ClassVar, cast

import numpy as np
from pydantic import Field

from simgym.config import Config
from simgym.disturbances.base import World
from simgym.disturbances.channels import OnTask
from simgym.utils.arrays import Array

from .model.scene import DT, Scene
from .sim import hazards

_EARLIEST, _LATEST = 1.0, 4.0
"""The seconds into an episode between which others begin to misbehave."""


class _OnRoad(OnTask):
    needs = "the driving task, as its `disturbances` setting"
    reaches = "scenes", Scene

    @property
    def scenes(self) -> Scene:
        """The task's, which it replaces when an episode needs more room."""
        return cast(Scene, self.world.task.scenes)


class WetRoad(_OnRoad):
    """The road is darker, and the ego's tyres have less grip."""

    class Values(Config):
        scale: float = Field(1.0, gt=0, le=1)
        """This factor multiplies the grip of the ego's tyres. A lower one also darkens the road."""

    harsh: ClassVar = {"scale": 0.25}
    is_random = False

    def setup(self) -> None:
        self.grip = self.keep("grip", report=True)

    def reset(self, ids: Array) -> None:
        status, loss = self.scenes.status, 1 - self.size_of("scale", ids)
        self.grip[ids] = status["grip"][ids] = status["grip"][ids] * (1 - loss)
        status["wet"][ids] = np.maximum(status["wet"][ids], np.minimum(3 * loss, 1))


class Fog(_OnRoad):
    """The cameras see less far."""

    class Values(Config):
        density: float = Field(0.0, ge=0, le=1)
        """Objects have half faded at one over this density, which is in 1/m."""

    harsh: ClassVar = {"density": 0.08}
    is_random = False
    needs = "the driving task with cameras, as its `disturbances` setting"

    @classmethod
    def fits(cls, world: World) -> bool:
        return super().fits(world) and world.task.cameras is not None

    def setup(self) -> None:
        self.density = self.keep("density", report=True)

    def reset(self, ids: Array) -> None:
        fog = self.scenes.status["fog"]
        self.density[ids] = fog[ids] = np.maximum(fog[ids], self.size_of("density", ids))


class SteeringBias(_OnRoad):
    """The front wheels point to one side of where they are steered."""

    class Values(Config):
        radians: float = Field(0.0, ge=0, le=0.5)
        """The wheels point this many radians to one side, which is drawn for each episode."""

    harsh: ClassVar = {"radians": 0.04}

    def setup(self) -> None:
        self.radians = self.keep("radians", report=True)

    def reset(self, ids: Array) -> None:
        side = self.random.choice([-1, 1], len(ids))
        self.radians[ids] = self.size_of("radians", ids) * side
        self.scenes.status["bias"][ids] = self.radians[ids]


class _Hazard(_OnRoad):
    """A hazard that is triggered once in an episode, as soon as it can be after a random time."""

    kind: ClassVar[int]
    needs = "the driving task with one ego, as its `disturbances` setting"

    @classmethod
    def fits(cls, world: World) -> bool:
        return super().fits(world) and world.task.scenes.users.size > 0

    def setup(self) -> None:
        self.size, self.due = self.keep("size"), self.keep("due")
        self.done = self.keep("happened", dtype=bool, report=True)

    def reset(self, ids: Array) -> None:
        (name,) = self.harsh
        self.size[ids] = self.size_of(name, ids)
        self.due[ids], self.done[ids] = self.random.uniform(_EARLIEST, _LATEST, len(ids)), False

    def before_step(self, ids: Array) -> None:
        ready = (self.scenes.status["tick"] * DT >= self.due) & ~self.done & (self.size > 0)
        if len(ids := ids[ready[ids]]):
            hazards.trigger(self.scenes, self.kind, self.size, self.done, ids)


class CutIn(_Hazard):
    """A car overtakes, pulls in just ahead of the ego and slows down."""

    class Values(Config):
        slowdown: float = Field(0.0, ge=0, le=50)
        """The car slows to this many m/s under the ego's speed, or to 45% of the speed limit."""

    harsh: ClassVar = {"slowdown": 10.0}
    kind = hazards.CUT_IN


class HardBrake(_Hazard):
    """The vehicle ahead brakes for no reason."""

    class Values(Config):
        deceleration: float = Field(0.0, ge=0, le=20)
        """The vehicle brakes at this many m/s², until a second after it stands or for 4 s."""

    harsh: ClassVar = {"deceleration": 10.0}
    kind = hazards.HARD_BRAKE


class Jaywalker(_Hazard):
    """Someone at the roadside runs out in front of the ego."""

    class Values(Config):
        speed: float = Field(0.0, ge=0, le=10)
        """The person crosses at this many m/s. A faster one sets off later, with less warning."""

    harsh: ClassVar = {"speed": 3.5}
    kind = hazards.JAYWALK
