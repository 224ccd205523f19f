"""The humanoid's own disturbances: of the reference's channel, of its sensors and of its motors."""

from typing import ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from simgym.config import Config
from simgym.disturbances.base import Disturbance, Parts, World
from simgym.disturbances.delays import Delay
from simgym.disturbances.streams import normal_at
from simgym.jit import kernel
from simgym.utils.arrays import Array

from .model.motors import Motors, torque_range
from .observations import observe_readings
from .onboard.rotations import from_vector, mix, multiply
from .sim.control import LEAD_FRAMES
from .sim.state import UP, Channel

_REFERENCE_NOISE = {
    **dict.fromkeys(("joint_angles", "gravity"), 1.0),
    **dict.fromkeys(("height", "ankles"), 0.25),
    "linear_velocity": 2.5,
    "angular_velocity": 5.0,
}
"""How much of `reference_noise` each field of the reference gets."""


class _OnHumanoid(Disturbance):
    needs = "the humanoid"
    reads_ranges = True

    @classmethod
    def fits(cls, world: World) -> bool:
        task = world.task
        if not isinstance(getattr(task, "channel", None), Channel):
            return False
        # A wrapper meets only the parts that the task and the wrappers inside it have left.
        return not world.wrapped or (
            world.observation_space == task.single_observation_space
            and {"reference", "error"}.isdisjoint(task.user_terms.removed)
        )

    def received_frames(self, ids: Array) -> Array:
        """Return the rows of the reference that last reached the envs `ids`."""
        task = self.world.task
        return np.asarray(np.minimum(task.episodes.frame, task.channel.lost_at)[ids])


class ReferenceDropout(_OnHumanoid):
    """The reference freezes now and then, and jumps ahead when the connection is back."""

    class Values(Config):
        share: float = Field(0.0, ge=0, lt=1)
        """The share of the time for which the connection is down."""
        seconds: PositiveFloat = 0.2
        """An outage lasts this many seconds on average."""

    harsh: ClassVar = {"share": 0.5}

    def setup(self) -> None:
        self.lost_at = self.state["lost_at"] = self.world.task.channel.lost_at
        self.lost = self.keep("lost", dtype=bool, report=True)

    def reset(self, ids: Array) -> None:
        self._switch(ids, self.random.random(len(ids)) < self.size_of("share", ids))

    def before_step(self, ids: Array) -> None:
        share = self.size_of("share", ids)
        recovery = np.minimum(self.world.control_dt / self.value_of("seconds", ids), 1 - share)
        probability = np.where(self.lost[ids], 1 - recovery, recovery * share / (1 - share))
        self._switch(ids, self.streams.random(ids) < probability)

    def _switch(self, ids: Array, lost: Array) -> None:
        frames = self.world.task.episodes.frame[ids]
        self.lost[ids] = lost
        self.lost_at[ids] = np.where(lost, np.minimum(self.lost_at[ids], frames), UP)


class ReferenceNoise(_OnHumanoid):
    """Each frame of the reference has its own error, as from a jittery capture."""

    class Values(Config):
        radians: NonNegativeFloat = Field(0.0, le=np.pi)
        """The standard deviation on angles, in radians. Other values get noise in proportion."""

    harsh: ClassVar = {"radians": 0.2}

    def setup(self) -> None:
        self.radians = self.keep_size("radians")
        task = self.world.task
        self.jitter = self.state["jitter"] = task.channel.jitter
        self.scales = task.layout.spread("reference", _REFERENCE_NOISE).astype(np.float32)
        self.ahead = np.array([*task.settings.future_frames, 0, LEAD_FRAMES])

    def observation(self, parts: Parts, ids: Array, first: Array) -> None:
        errors = self._errors(self.origins()[ids], self.received_frames(ids))
        _add_jitter(errors, self.radians, ids, parts["reference"], parts["error"], self.jitter)

    def origins(self) -> Array:
        """Return the place [envs] that the reference's row 0 has in each episode's stream."""
        return np.asarray(self.streams.places - len(self.scales) * self.world.task.episodes.start)

    def _errors(self, origins: Array, frames: Array) -> Array:
        # A frame's error must be the same when it is seen ahead and when it comes, so each frame
        # has its own place in the episode's stream.
        width = len(self.scales)
        places = origins[:, None] + width * (frames[:, None] + self.ahead)
        return np.asarray(normal_at(places, width) * self.scales)

    def offsets(self, origins: Array, frames: Array, radians: Array) -> tuple[Array, ...]:
        """Return what it adds at `frames` to the parts `reference` and `error`, and to the motors'
        targets, in episodes with these `origins` and sizes."""
        sizes, count = self.world.task.layout.sizes, len(frames)
        future, error = (np.zeros((count, sizes[k]), np.float32) for k in ("reference", "error"))
        jitter = np.zeros((count, self.jitter.shape[1]))
        _add_jitter(self._errors(origins, frames), radians, np.arange(count), future, error, jitter)
        return future, error, jitter.astype(np.float32)


@kernel
def _add_jitter(
    errors: Array, radians: Array, ids: Array, future: Array, error: Array, jitter: Array
) -> None:
    """Add `errors` [ids, frames, values], which are of the observed frames, then of the present
    one, and last of the one that actions aim at."""
    _, frames, width = errors.shape
    joints = jitter.shape[1]
    for i in range(len(ids)):
        size = radians[ids[i]]
        for ahead in range(frames - 2):
            for j in range(width):
                future[i, ahead * width + j] += size * errors[i, ahead, j]
        now, aimed = errors[i, frames - 2], errors[i, frames - 1]
        for j in range(joints):
            error[i, j] += size * now[j]
            jitter[ids[i], j] = size * aimed[j]
        for axis in range(3):
            left, right = size * now[joints + 10 + axis], size * now[joints + 13 + axis]
            error[i, joints + axis] += size * now[joints + 1 + axis]
            error[i, joints + 3 + axis] += size * now[joints + 7 + axis]
            error[i, joints + 6 + axis] += left
            error[i, joints + 9 + axis] += right
            error[i, joints + 12 + axis] += left - right


class _OnSensors(_OnHumanoid):
    """Changes the readings before any observation is made of them, so that every value that a
    reading goes into is wrong in the same way, as on a real robot.

    A row of readings is `qpos`, `qvel` and the ankles' places in the pelvis frame. The reference
    and the last action are not sensed, and stay as they are.
    """

    needs = "the humanoid, and to be among its own settings"

    @classmethod
    def fits(cls, world: World) -> bool:
        return not world.wrapped and super().fits(world)

    def true_readings(self, ids: Array) -> Array:
        """Return the readings [ids, nq + nv + 6] of perfect sensors."""
        task = self.world.task
        return np.hstack([task.qpos[ids], task.qvel[ids], task.episodes.feet[ids].reshape(-1, 6)])

    def show(self, readings: Array, parts: Parts, ids: Array) -> None:
        """Recompute the parts `proprio` and `error` from `readings`."""
        task, frames = self.world.task, self.received_frames(ids)
        seen = parts["proprio"], parts["error"]
        observe_readings(task.state, frames, readings, task.last_action[ids], *seen)


class SensorDelay(_OnSensors):
    """The readings are old, by any share of a step. To a policy, late motor targets are alike."""

    Values = Delay
    harsh: ClassVar = {"ms": 100.0}
    is_random = False

    def setup(self) -> None:
        model, self.step_ms = self.world.task.model, 1000 * self.world.control_dt
        slots, width = int(self.values.ms / self.step_ms) + 2, model.nq + model.nv + 6
        self.ring, self.age = self.keep("ring", slots, width), self.keep("age", dtype=int)
        self.ms = self.keep_size("ms")

    def reset(self, ids: Array) -> None:
        self.age[ids] = 0

    def readings(self, ids: Array) -> Array:
        """Return the late readings. Until an episode is as old as the delay, they are its first."""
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
        """The standard deviation about each axis, in radians."""

    harsh: ClassVar = {"radians": 0.2}

    def setup(self) -> None:
        self.radians = self.keep_size("radians")

    def sense(self, parts: Parts, present: Parts, ids: Array, first: Array) -> None:
        delay = self.world.task.disturbance_suite.members.get("sensor_delay")
        readings = (
            delay.readings(ids) if isinstance(delay, SensorDelay) else self.true_readings(ids)
        )
        errors = self.radians[ids, None] * self.streams.normal(ids, 3)
        readings[:, 3:7] = multiply(readings[:, 3:7], from_vector(errors))
        self.show(readings, parts, ids)


class MotorLimits(_OnHumanoid):
    """The motors have their real peak torque, which falls with their speed."""

    class Values(Config):
        share: float = Field(0.0, ge=0, le=1)
        """How far the limits go from the model's toward those of the map's `curve`."""

    harsh: ClassVar = {"share": 1.0}
    is_random = False

    def setup(self) -> None:
        self.share, physics = self.keep_size("share"), self.world.task.physics
        self.ranges = self.state["actuator_forcerange"] = physics.expand("actuator_forcerange")
        self._gains = physics.expand("actuator_gainprm")
        physics.before_substep = self._limit

    def _limit(self, ids: Array) -> None:
        task = self.world.task
        motors = task.robot.motors, task.robot.max_torque, self._gains
        _limit_torques(*motors, self.share, ids, task.qvel, self.ranges)


@kernel
def _limit_torques(
    motors: Motors,
    ideal: Array,
    gains: Array,
    share: Array,
    ids: Array,
    qvel: Array,
    ranges: Array,
) -> None:
    for env in ids:
        for j in range(len(ideal)):
            least, greatest = torque_range(motors, j, qvel[env, 6 + j])
            strength = gains[env, j, 0] / motors.kp[j]  # as `motor_strength` has left it
            ranges[env, j, 0] = strength * (share[env] * (least + ideal[j]) - ideal[j])
            ranges[env, j, 1] = strength * (share[env] * (greatest - ideal[j]) + ideal[j])
