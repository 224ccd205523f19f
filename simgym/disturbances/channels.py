"""The bases of disturbances that act on any env's observations or actions, or within a task."""

from typing import ClassVar

from pydantic import Field

from simgym.config import Config, OneOrMore
from simgym.disturbances.base import Disturbance, Parts, World
from simgym.errors import unknown
from simgym.utils.arrays import Array
from simgym.utils.spaces import ARRAY_SPACES, Space, action_type, holds_text, split


class Sensors(Config):
    """The value that chooses parts of the observation."""

    parts: OneOrMore[str] | None = Field(None, min_length=1)
    """The parts of a Dict observation to disturb. By default they are all but `privileged`."""


def disturbable(world: World) -> dict[str, Space]:
    """Return the spaces of all parts but `text`, which no sensor gives."""
    parts = split(world.observation_space, world.observation_space)
    return {name: part for name, part in parts.items() if not holds_text(name, part)}


def sensed(world: World, names: tuple[str, ...] | None = None) -> dict[str, Space]:
    """Return the spaces of the parts `names`, which by default are all but `privileged`."""
    parts = disturbable(world)
    for name in set(names or ()) - parts.keys():
        raise unknown("part of the observation", name, filter(None, parts))
    return {name: parts[name] for name in names or parts if names or name != "privileged"}


class OnObservations(Disturbance):
    """The base of disturbances that change parts of any env's observation."""

    needs = "an observation that holds arrays"
    reads_ranges = True

    @classmethod
    def fits(cls, world: World) -> bool:
        return bool(sensed(world))

    def keep_parts(self, *leading: int) -> Parts:
        return {
            name: self.keep(f"part/{name}", *leading, *(space.shape or ()), dtype=space.dtype)
            for name, space in sensed(self.world, self.values.parts).items()
        }


class OnActions(Disturbance):
    """The base of disturbances that change any env's actions."""

    needs = "an action that is one array"
    reads_ranges = True

    @classmethod
    def fits(cls, world: World) -> bool:
        return isinstance(world.action_space, ARRAY_SPACES)

    def keep_actions(self, *leading: int) -> Array:
        space = self.world.action_space
        return self.keep("actions", *leading, *(space.shape or ()), dtype=action_type(space))


class OnTask(Disturbance):
    """Changes a simgym task from within, which a wrapper cannot do."""

    reads_ranges = True
    reaches: ClassVar[tuple[str, type]]
    """The name and the class of the task's attribute that it changes."""

    @classmethod
    def fits(cls, world: World) -> bool:
        name, kind = cls.reaches
        return isinstance(getattr(world.task, name, None), kind) and not world.wrapped
