"""The state of a batch that users' terms read."""

import numpy as np

from simgym.utils.arrays import Array

from ..model.kinds import ABSENT
from ..model.scene import EGO, SENSING_RANGE, Scene, positions_of
from .sources import Sources


class DriveState:
    """Properties that return new arrays, with a row for each env.

    The world frame is the scene's own, and in a recording that of its file. The other road users
    and obstacles keep their slots through an episode. How many slots there are follows from the
    settings `scenes` and `vehicles`, and grows as the files of a large folder are read.
    """

    scenes: Scene
    sources: Sources
    _origins: Array

    @property
    def scene(self) -> Array:
        """The name [envs] of each env's family or recording."""
        return np.asarray(self.sources.names[self._origins[:, 0]])

    @property
    def ego_id(self) -> list[str]:
        """The id that each env's ego has in its recording. In a generated scene it is empty."""
        return [(self.sources.egos[source] or [""])[ego] for source, ego, _ in self._origins]

    @property
    def pose(self) -> Array:
        """[envs, 4]: the x and y of the ego's centre in the world in m, its heading in rad from
        the x axis, anticlockwise and not wrapped, and its speed in m/s."""
        position = self._positions()[:, EGO]
        return np.column_stack([position, self.scenes.status["heading"], self.speed])

    @property
    def speed(self) -> Array:
        """The ego's speed [envs] in m/s, which is never negative."""
        return np.array(self.scenes.users["speed"][:, EGO])

    @property
    def speed_limit(self) -> Array:
        """The episode's speed limit [envs] in m/s."""
        return np.array(self.scenes.status["limit"])

    @property
    def steering(self) -> Array:
        """The angle [envs] of the front wheels in rad, positive to the left."""
        return np.array(self.scenes.status["steering"])

    @property
    def lane_offset(self) -> Array:
        """The ego's offset [envs] in m to the left of its lane's middle, or of its logged path."""
        return np.array(self.scenes.users["d"][:, EGO])

    @property
    def gap(self) -> Array:
        """The distance [envs] in m along the lane from the ego's front to whoever is next in its
        way. It is 100 if nobody is nearer, and negative if they overlap."""
        return np.asarray(np.minimum(self.scenes.users["gap"][:, EGO], SENSING_RANGE))

    @property
    def others_present(self) -> Array:
        """The mask [envs, slots] of the slots that hold a road user or an obstacle."""
        in_use = np.arange(1, self.scenes.users.shape[1]) < self.scenes.status["users"][:, None]
        return self._in_slots(in_use & (self.scenes.users["mode"][:, 1:] != ABSENT))

    @property
    def others_pos(self) -> Array:
        """The others' centres [envs, slots, 2] in the world, in m. An empty slot holds zeros."""
        return np.where(
            self.others_present[..., None], self._in_slots(self._positions()[:, 1:]), 0.0
        )

    @property
    def others_vel(self) -> Array:
        """Their velocities [envs, slots, 2] in the world, in m/s. An empty slot holds zeros."""
        others = self.scenes.users[:, 1:]
        velocities = np.stack([others["vx"], others["vy"]], -1)
        return np.where(self.others_present[..., None], self._in_slots(velocities), 0.0)

    def _in_slots(self, rows: Array) -> Array:
        """A batch's room grows with its episodes, which a user's term should not see."""
        slots = max(self.sources.slots, self.sources.capacity().users - 1)
        padded = np.zeros((len(rows), slots, *rows.shape[2:]), rows.dtype)
        padded[:, : rows.shape[1]] = rows[:, :slots]
        return padded

    def _positions(self) -> Array:
        shifts = self.sources.shifts[self._origins[:, 0], None]
        return np.asarray(positions_of(self.scenes.users) + shifts)
