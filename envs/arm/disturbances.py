"""The disturbances of the arm's tasks."""

import colorsys
from random import Random
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from simgym.config import Config
from simgym.disturbances.base import World
from simgym.disturbances.channels import OnTask
from simgym.disturbances.events import Timer
from simgym.utils.arrays import Array

from .model.geometry import BELT_REACH
from .model.objects import EMPTY, MAX_OBJECTS, PEBBLE, ROD
from .sim.cell import Cell

_TRIES = 48


class _InCell(OnTask):
    needs = "an arm task, as its `disturbances` setting"
    reaches = "cell", Cell

    def __init__(self, values: Any, world: World) -> None:
        self.cell: Cell = world.task.cell
        super().__init__(values, world)

    def anywhere(self, envs: Array) -> Array:
        """Draw points [envs, tries, 2] at which objects may be put, in metres."""
        low, high = zip(self.cell.area.x, self.cell.area.y, strict=True)
        return self.streams.uniform(envs, low, high, _TRIES, 2)

    def put_where_free(self, envs: Array, slots: Array, points: Array, yaws: Any = None) -> None:
        """Put objects at the first of their `points` [envs, tries, 2] that has room, or else at the
        freest. By default, their `yaws` are drawn."""
        cell, dims, rows = self.cell, self.cell.design.dims, np.arange(len(envs))
        others = cell.poses[envs, :, :2]
        tool = self.world.task.assess().tool[envs]
        others[rows, slots] = np.where(
            tool[:, 2:3] < 0.085 * dims.fine + dims.raised, tool[:, :2], np.inf
        )
        room = np.linalg.norm(points[:, :, None] - others[:, None], axis=-1).min(-1)
        x, y = points[rows, np.minimum(room, cell.design.widest_spacing - 0.01).argmax(1)].T
        yaws = self.streams.uniform(envs, -np.pi, np.pi) if yaws is None else yaws
        cell.put(envs, slots, x, y, yaws)


class Distractors(_InCell):
    """Rods and pebbles that no instruction names lie among the objects."""

    class Values(Config):
        count: float = Field(0.0, ge=0, le=8)
        """This many pieces of clutter lie in the scene, rounded to a whole number of at most 8."""

    harsh: ClassVar = {"count": 4.0}

    def setup(self) -> None:
        self.count = self.keep("count", dtype=int, report=True)

    def reset(self, ids: Array) -> None:
        most, random, dims = self.value_of("count", ids).round(), self.random, self.cell.design.dims
        self.count[ids] = np.minimum(self.strength[ids] * (most + 1), most).astype(int)
        for number in range(self.count[ids].max()):
            envs = ids[self.count[ids] > number]
            count, slots = len(envs), np.full(len(envs), MAX_OBJECTS + number)
            shapes, radii = random.choice([ROD, PEBBLE], count), random.uniform(0.022, 0.027, count)
            rgb = _colours(random, count, saturation=(0.3, 0.9))
            self.cell.fill(
                envs, slots, shapes, radii * dims.fine, np.full(count, 0.03 * dims.fine**3), rgb
            )
            points = self.anywhere(envs)
            if self.cell.conveyor:  # the objects fill their stretch of the belt
                points[..., 1] = random.uniform(-0.4, 0.3, (count, _TRIES)) * (
                    dims.belt_reach / BELT_REACH
                )
            self.put_where_free(envs, slots, points)


def _colours(random: np.random.Generator, count: int, saturation: tuple[float, float]) -> Array:
    draws = random.uniform((0, saturation[0], 0.3), (1, saturation[1], 0.95), (count, 3))
    return np.array([colorsys.hsv_to_rgb(*hsv) for hsv in draws])


class SurfaceColour(_InCell):
    """The table and the belt have other colours."""

    class Values(Config):
        share: float = Field(0.0, ge=0, le=1)
        """This share of a random colour, from 0 to 1, is mixed into the surface's own."""

    harsh: ClassVar = {"share": 1.0}
    needs = "an arm task with cameras, as its `disturbances` setting"

    @classmethod
    def fits(cls, world: World) -> bool:
        return super().fits(world) and world.task.cameras is not None

    def setup(self) -> None:
        names = ("table", "belt") if self.cell.conveyor else ("table",)
        self.geoms = [self.cell.model.geom(name) for name in names]
        self.rgb = self.keep("rgb", 3, report=True)

    def reset(self, ids: Array) -> None:
        share, colours = self.size_of("share", ids)[:, None], self.cell.fields["geom_rgba"]
        for geom in self.geoms:
            other = _colours(self.random, len(ids), saturation=(0.0, 0.8))
            colours[ids, geom.id, :3] = geom.rgba[:3] + share * (other - geom.rgba[:3])
        self.rgb[ids] = colours[ids, self.geoms[0].id, :3]


class BeltSpeed(_InCell):
    """The belt speeds up and slows down."""

    class Values(Config):
        change: float = Field(0.0, ge=0, le=5)
        """The speed is multiplied by a factor within this far of 1, and not below 0."""
        interval: PositiveFloat = Field(1.0, le=1e6)
        """The speed changes once in this many seconds."""

    harsh: ClassVar = {"change": 1.0}
    needs = "simgym/ArmConveyor-v0, as its `disturbances` setting"

    @classmethod
    def fits(cls, world: World) -> bool:
        return super().fits(world) and world.task.cell.conveyor

    def setup(self) -> None:
        self.timer, self.usual = Timer(self), self.keep("usual")
        self.speed = self.keep("speed", report=True)

    def reset(self, ids: Array) -> None:
        self.timer.reset(ids)
        self.usual[ids] = self.speed[ids] = self.cell.scene.belt_speed[ids]

    def before_step(self, ids: Array) -> None:
        due = self.timer.tick(ids)
        change = self.size_of("change", due) * self.streams.uniform(due, -1, 1)
        self.speed[due] = self.usual[due] * np.maximum(1 + change, 0)
        self.cell.drive_belt(due, self.speed[due])


class _OnApproach(_InCell):
    """Triggers as the gripper first nears an object that must move, when it disturbs the most."""

    def setup(self) -> None:
        self.distance = self.keep("distance", self.cell.scene.shape.shape[1])
        self.count = self.keep("count", dtype=int, report=True)

    def reset(self, ids: Array) -> None:
        shape = (len(ids), self.distance.shape[1])
        armed = self.random.random(shape) < self.probability(ids)[:, None]
        self.distance[ids], self.count[ids] = (
            self.random.uniform(0.1, 0.16, shape) * armed * self.cell.design.dims.fine,
            0,
        )

    def before_step(self, ids: Array) -> None:
        now = self.world.task.assess()
        envs = ids[(now.target[ids] != EMPTY) & (now.held[ids] == EMPTY)]
        slots = now.target[envs]
        gaps = np.linalg.norm(self.cell.poses[envs, slots, :3] - now.tool[envs, :3], axis=1)
        if (near := gaps < self.distance[envs, slots]).any():
            self.distance[envs[near], slots[near]] = 0
            self.trigger(envs[near], slots[near])

    def probability(self, ids: Array) -> Array:
        """Return the probability [ids] that an approach triggers the disturbance."""
        return self.size_of("probability", ids)

    def trigger(self, envs: Array, slots: Array) -> None:
        """Disturb the envs `envs`, whose grippers have just neared the objects `slots`."""
        raise NotImplementedError


class Probability(Config):
    probability: float = Field(0.0, ge=0, le=1)
    """An approach to a wanted object triggers the disturbance with this probability."""


class ObjectMoved(_OnApproach):
    """An object jumps aside as the gripper nears it."""

    class Values(Config):
        metres: float = Field(0.0, ge=0, le=0.5)
        """Each wanted object jumps this far in metres, or as far as there is room."""

    harsh: ClassVar = {"metres": 0.16}

    def probability(self, ids: Array) -> Array:
        return self.size_of("metres", ids) > 0

    def trigger(self, envs: Array, slots: Array) -> None:
        poses, area = self.cell.poses[envs, slots], self.cell.area
        angles = self.streams.uniform(envs, 0, 2 * np.pi, _TRIES)
        jumps = self.size_of("metres", envs)[:, None, None]
        points = poses[:, None, :2] + jumps * np.stack([np.cos(angles), np.sin(angles)], -1)
        ys = (
            np.multiply((-0.3, 0.2), self.cell.design.dims.belt_reach / BELT_REACH)
            if self.cell.conveyor
            else area.y
        )
        inside = points.clip(*zip(area.x, ys, strict=True))
        # Points that had to be pulled back into the area come last.
        order = np.abs(inside - points).sum(-1).argsort(1, kind="stable")
        points = np.take_along_axis(inside, order[..., None], 1)
        self.put_where_free(envs, slots, points, self.cell.yaws(envs, slots))
        self.count[envs] += 1


class ObjectRemoved(_OnApproach):
    """An object is taken away as the gripper nears it, and is later put back elsewhere."""

    class Values(Probability):
        seconds: PositiveFloat = Field(2.0, le=1e6)
        """The object is gone for this many seconds."""

    harsh: ClassVar = {"probability": 1.0}

    def setup(self) -> None:
        super().setup()
        self.countdown = self.keep("countdown", self.distance.shape[1], dtype=int)

    def reset(self, ids: Array) -> None:
        super().reset(ids)
        self.countdown[ids] = 0

    def before_step(self, ids: Array) -> None:
        away = self.cell.scene.away
        self.countdown[ids] -= away[ids]
        rows, slots = (away[ids] & (self.countdown[ids] <= 0)).nonzero()
        for slot in np.unique(slots):  # in turn, so that two do not come back to one place
            envs = ids[rows[slots == slot]]
            away[envs, slot] = False
            self.put_where_free(envs, np.full(len(envs), slot), self.anywhere(envs))
        super().before_step(ids)

    def trigger(self, envs: Array, slots: Array) -> None:
        self.cell.park(envs, slots)
        self.cell.scene.away[envs, slots] = True
        self.countdown[envs, slots] = self.world.steps(self.value_of("seconds", envs))
        self.count[envs] += 1


class InstructionSwitch(_OnApproach):
    """Another instruction replaces the first as the gripper nears its first object."""

    Values = Probability
    harsh: ClassVar = {"probability": 1.0}

    def reset(self, ids: Array) -> None:
        super().reset(ids)
        self.distance[ids] = self.distance[ids, :1]

    def trigger(self, envs: Array, slots: Array) -> None:
        cell, self.distance[envs] = self.cell, 0
        for env, seed in zip(envs, self.streams.integers(envs, 2**53).tolist(), strict=True):
            random, items = Random(seed), cell.items(env)
            # Of a few draws, take one for other objects, or failing that for other bins.
            orders = [self.world.task.sampler.order(items, random) for _ in range(8)]
            goals = {slot: goal for slot, goal in enumerate(cell.scene.goal[env]) if goal != EMPTY}
            changed = [
                order for order in orders if order and order.goals(cell.design.bin_names) != goals
            ]
            if changed:
                order = max(changed, key=lambda order: order.assigned.keys() != goals.keys())
                cell.instruct(env, *order)
                self.count[env] += 1
