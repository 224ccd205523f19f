"""What a source of scenes gives, and a batch's room for its episodes."""

from collections.abc import Collection
from typing import NamedTuple, Protocol

import numpy as np

from simgym.utils.arrays import Array

from .scene import Capacity, Scene

_GROWTH = 1.25


class Layout(Protocol):
    """What lays out an episode in a scene that has at least its `capacity`."""

    capacity: Capacity

    def lay(self, scenes: Scene, env: int, seed: int, /) -> None: ...


class Source(Protocol):
    """A map or a recording that is ready to give episodes."""

    content: str
    """A hash of its files."""
    shift: Array
    """What is added to a scene's positions to give the file's."""

    @property
    def egos(self) -> Collection[str]:
        """The ids of the recorded cars that can be driven. There are none if the seed draws it."""

    @property
    def own_ego(self) -> str | None: ...

    @property
    def slots(self) -> int:
        """The most other road users that an episode can have."""

    def episode(self, ego: str, reactive: bool, /) -> Layout:
        """Return the layout with that ego. A source with no egos can return itself."""


class Outline(NamedTuple):
    """The little that is remembered of a `Source` when it is no longer kept."""

    content: str
    shift: Array
    egos: list[str]
    own_ego: str | None
    slots: int


def outline_of(source: Source) -> Outline:
    return Outline(source.content, source.shift, list(source.egos), source.own_ego, source.slots)


def room_of(scenes: Scene) -> Capacity:
    """Return how many rows each scene of a batch has room for."""
    rows = {name: array.shape[-1] for name, array in scenes._asdict().items()}
    return Capacity(*(rows.get(name, rows["colours"]) for name in Capacity._fields))


def with_room(scenes: Scene, needed: Capacity) -> Scene:
    """Return a batch itself if it has the room that is `needed`, and otherwise a larger copy."""
    room = room_of(scenes)
    if all(need <= rows for need, rows in zip(needed, room, strict=True)):
        return scenes
    grown = np.where(np.greater(needed, room), np.maximum(needed, np.multiply(room, _GROWTH)), room)
    larger = Scene.empty(len(scenes.status), Capacity(*grown.astype(int).tolist()))
    larger.colours[:, : room.signals] = scenes.colours[..., -1:]
    return moved_into(larger, scenes, Scene._fields)


def moved_into(larger: Scene, scenes: Scene, names: Collection[str]) -> Scene:
    """Copy the arrays `names` of `scenes` into the first rows of `larger`, and return that."""
    for name in names:
        array = getattr(scenes, name)
        getattr(larger, name)[tuple(map(slice, array.shape))] = array
    return larger
