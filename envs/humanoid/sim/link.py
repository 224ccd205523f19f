"""The link over which the reference reaches the robot, and the disturbances of it.

They change what the policy observes and what its actions are offsets from. Rewards, success and
`privileged` stay with the true reference.
"""

from typing import ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from simgym.config import Config
from simgym.disturbances.base import Disturbance, Parts, World
from simgym.disturbances.streams import normal_at
from simgym.jit import kernel
from simgym.utils.arrays import Array

UP = np.iinfo(np.int64).max


class Link(NamedTuple):
    lost_at: Array
    """The row of the reference at which each env's link went down, or `UP`."""
    jitter: Array
    """[envs, joints]: the error in the angles that actions are offsets from."""

    @classmethod
    def perfect(cls, count: int, joints: int) -> Self:
        return cls(np.full(count, UP), np.zeros((count, joints)))


class OnHumanoid(Disturbance):
    needs = "the humanoid"
    reads_ranges = True

    @classmethod
    def fits(cls, world: World) -> bool:
        return isinstance(getattr(world.task, "link", None), Link) and (
            world.observation_space == world.task.single_observation_space
        )


class ReferenceDropout(OnHumanoid):
    """The reference freezes now and then, and jumps ahead when the link is back."""

    class Values(Config):
        share: float = Field(0.0, ge=0, lt=1)
        """Of the time that the link is down."""
        seconds: PositiveFloat = 0.2
        """An outage's mean length."""

    harsh: ClassVar = {"share": 0.5}

    def setup(self) -> None:
        self.lost_at = self.state["lost_at"] = self.world.task.link.lost_at
        self.lost = self.keep("lost", dtype=bool, report=True)

    def reset(self, ids: Array) -> None:
        self._switch(ids, self.random.random(len(ids)) < self.size_of("share", ids))

    def before_step(self, ids: Array) -> None:
        share = self.size_of("share", ids)
        recovery = np.minimum(self.world.control_dt / self.value_of("seconds", ids), 1 - share)
        chance = np.where(self.lost[ids], 1 - recovery, recovery * share / (1 - share))
        self._switch(ids, self.streams.random(ids) < chance)

    def _switch(self, ids: Array, lost: Array) -> None:
        frames = self.world.task.episodes.frame[ids]
        self.lost[ids] = lost
        self.lost_at[ids] = np.where(lost, np.minimum(self.lost_at[ids], frames), UP)


class ReferenceNoise(OnHumanoid):
    """Each frame of the reference has its own error, as from a jittery capture."""

    class Values(Config):
        radians: NonNegativeFloat = Field(0.0, le=np.pi)
        """The standard deviation on angles. Other values get noise in proportion."""

    harsh: ClassVar = {"radians": 0.2}

    def setup(self) -> None:
        self.radians = self.keep("radians", report=True)
        task = self.world.task
        self.jitter = self.state["jitter"] = task.link.jitter
        # Joints, height, gravity, velocity, spin, ankles and contacts: see `reference.py`.
        counts = [self.jitter.shape[1], 1, 3, 3, 3, 6, 2]
        self.scales = np.repeat([1, 0.25, 1, 2.5, 5, 0.25, 0], counts).astype(np.float32)
        self.ahead = np.array([*task.settings.future_frames, 0, task.lead_frames])

    def reset(self, ids: Array) -> None:
        self.radians[ids] = self.size_of("radians", ids)

    def observation(self, parts: Parts, ids: Array, first: Array) -> None:
        # A frame's error must be the same when it is seen ahead and when it comes, so each frame
        # has its own place in the episode's stream.
        task, width = self.world.task, len(self.scales)
        played = (np.minimum(task.episodes.frame, task.link.lost_at) - task.episodes.start)[ids]
        places = self.streams.places[ids, None] + width * (played[:, None] + self.ahead)
        errors = normal_at(places, width) * self.scales
        _add_jitter(errors, self.radians, ids, parts["reference"], parts["error"], self.jitter)


@kernel
def _add_jitter(
    errors: Array, radians: Array, ids: Array, future: Array, error: Array, jitter: Array
) -> None:
    """`errors` [ids, frames, values] are of the observed frames, the present and the aimed one."""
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
