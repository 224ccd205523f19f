"""The scenes that a batch's rows share: laying them out, and finding each row a car."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ..model import kinds as k
from ..model.layouts import moved_into, room_of, with_room
from ..model.scene import CHANGING, EGO, NONE, Capacity, Scene
from ..recorded.replay import Replay
from ..sim.sources import Sources
from ..sim.stepping import begin
from ..towns.town import Town
from .casting import seats_in_family, seats_in_recording, seats_to
from .crowd import crowd_capacity, lay_crowd
from .seats import NEAR_EDGES, SEAT, Fleet
from .settings import AgentsSettings
from .stepping import announce_all_turns, take_seats

_OPEN_TICKS = 30
"""For this long after a world's start, a row may take over one of its cars."""


class Worlds:
    """A row takes the next free car of the newest world, or else the first car of a new one.

    A car that no row has taken is traffic. A world's memory is used again once its rows have left.
    """

    def __init__(self, settings: AgentsSettings, rows: int) -> None:
        self._settings = settings
        self.sources = Sources(settings.model_copy(update={"vehicles": settings.cars - 1}))
        self.fleet = Fleet(
            Scene.empty(1, self.sources.capacity()),
            np.zeros((1, settings.most_agents), SEAT),
            Scene.empty(rows, Capacity(edges=NEAR_EDGES)),
            np.zeros((rows, 2), np.int64),
        )
        self.origins = np.full((1, 3), NONE)
        """[worlds, 3]: as `Sources` draws them. One that was never laid out has `NONE`."""
        self.learners = np.zeros(1, np.int64)
        """[worlds]: how many rows have taken a car in each."""
        self.newest = np.array(NONE)

    def seat(self, rows: Array, random: np.random.Generator, scene: Any, ego: Any) -> int:
        """Give as many of `rows` a car as one world can, and return how many that is. Any `scene`
        or `ego` that is not `None` is the world's."""
        world, taken = int(self.newest), 0
        if world != NONE and self._is_open(world, scene, ego):
            taken = take_seats(self.fleet, world, rows)
        if not taken:
            origin = self.sources.draw(random, [scene], [ego])[0]
            self.newest[...] = world = self._unused()
            self._lay(world, origin)
            taken = take_seats(self.fleet, world, rows)
        self.learners[world] += taken
        return taken

    def _is_open(self, world: int, scene: Any, ego: Any) -> bool:
        source, own, _ = self.origins[world]
        return bool(
            self.fleet.worlds.status["tick"][world] <= _OPEN_TICKS
            and (scene is None or str(scene) == self.sources.names[source])
            and (ego is None or [str(ego)] == self.sources.egos[source][own : own + 1])
        )

    def _unused(self) -> int:
        count = len(self.origins)
        riders = np.bincount(self.fleet.places[:, 0], minlength=count + 1)
        if (world := int(((riders == 0) | np.append(self.learners == 0, True)).argmax())) == count:
            self._resize(count + 1 + count // 2, room_of(self.fleet.worlds))
        return world

    def _resize(self, count: int, room: Capacity) -> None:
        """Make room for more worlds."""
        worlds = moved_into(Scene.empty(count, room), self.fleet.worlds, Scene._fields)
        more = count - len(self.origins)
        seats = np.concatenate(
            [self.fleet.seats, np.zeros((more, self.fleet.seats.shape[1]), SEAT)]
        )
        self.fleet = self.fleet._replace(worlds=worlds, seats=seats)
        self.origins = np.vstack([self.origins, np.full((more, 3), NONE)])
        self.learners = np.pad(self.learners, (0, more))

    def _lay(self, world: int, origin: Array) -> None:
        ids, layout = np.array([world]), self.sources.layout(*origin.tolist())
        if isinstance(layout, Town):
            cars, network = self._settings.cars, layout.network
            worlds = with_room(self.fleet.worlds, crowd_capacity(network, cars))
            lay_crowd(worlds, world, network, int(origin[2]), cars, goals := np.zeros(cars))
            begin(worlds, ids)
        else:
            worlds = self.sources.lay(self.fleet.worlds, ids, origin[None])
        announce_all_turns(worlds, world)
        scene = Scene._make(array[world] for array in worlds)
        if isinstance(layout, Town):
            seats = seats_to(scene, goals)
        elif isinstance(layout, Replay):
            seats = seats_in_recording(scene, layout)
        else:
            seats = seats_in_family(scene)
        seats = seats[seats["goal"] > 0][: self._settings.most_agents]
        self.fleet = self.fleet._replace(worlds=worlds)
        self.fleet.seats[world] = 0, 0, 0, NONE, NONE
        self.fleet.seats[world, : len(seats)] = seats
        self.origins[world], self.learners[world] = origin, 0

    def seen_by(self, row: int) -> Scene:
        """Return a copy of a row's scene to draw, in which its car is the ego."""
        (world, own), status = self.fleet.places[row], self.fleet.rows.status[row : row + 1].copy()
        scene = Scene._make(array[world] for array in self.fleet.worlds)
        users = np.roll(scene.users[: scene.status["users"]], -own)
        users["mode"][EGO] = k.STEERED
        if isinstance(layout := self.sources.layout(*self.origins[world].tolist()), Town):
            scene = scene._replace(blocks=layout.network.blocks)
            status["blocks"] = len(scene.blocks)
        return scene._replace(status=status[0], users=users)

    def state(self) -> dict[str, Array]:
        """Return the live arrays that a snapshot holds. The maps follow from the origins."""
        worlds, seats, rows, places = self.fleet
        records = {f"worlds/{name}": getattr(worlds, name) for name in CHANGING} | {"seats": seats}
        records |= {name: getattr(rows, name) for name in ("status", "episode", "trail", "edges")}
        return {name: array.view(np.uint8) for name, array in records.items()} | {
            **{"places": places, "origins": self.origins, "learners": self.learners},
            **{"newest": self.newest, "room": np.array(room_of(worlds))},
            "scenes": np.array(self.sources.fingerprint),
        }

    def lay_again(self, arrays: Mapping[str, Array]) -> None:
        """Lay out the worlds of a snapshot in just its room, ready for its `arrays`."""
        if "seats" not in arrays or arrays["scenes"] != self.sources.fingerprint:
            raise UserError("The snapshot is of an env with other scenes.")
        size = self.fleet.seats[0].nbytes
        if (
            np.shape(arrays["places"]) != self.fleet.places.shape
            or arrays["seats"].shape[1] != size
        ):
            raise UserError("The snapshot is of an env with other settings.")
        origins = np.array(arrays["origins"])
        worlds = Scene.empty(len(origins), Capacity(*arrays["room"].tolist()))
        seats = np.zeros((len(origins), self.fleet.seats.shape[1]), SEAT)
        self.fleet = self.fleet._replace(worlds=worlds, seats=seats)
        self.origins, self.learners = origins, np.zeros(len(origins), np.int64)
        for world in np.flatnonzero(origins[:, 0] != NONE).tolist():
            self.sources.index_of(self.sources.names[origins[world, 0]])  # it may be unread
            self._lay(world, origins[world])
