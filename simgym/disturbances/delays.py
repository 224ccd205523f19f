"""Late observations and late actions."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from simgym.config import Config
from simgym.disturbances.base import Disturbance, Parts, World
from simgym.disturbances.channels import OnActions, OnObservations, Sensors, sensed
from simgym.disturbances.rows import delay
from simgym.errors import warn
from simgym.latency.schedule import Interpolation, LookBack, in_steps, nearest_ms
from simgym.utils.arrays import Array

MAX_DELAY_MS = 10_000


class Delay(Config):
    """The value of a delay."""

    ms: float = Field(0.0, ge=0, le=MAX_DELAY_MS)
    """The delay, in milliseconds of simulated time."""


class Delayed(Disturbance):
    """A ring holds the whole `steps` of the delay, and the task adds a `share` of one more."""

    harsh: ClassVar = {"ms": 100.0}
    is_random = False

    @classmethod
    def applied(cls, values: Mapping[str, Any], world: World) -> dict[str, Any]:
        if world.splits_steps or "ms" not in values:
            return dict(values)
        return {**values, "ms": nearest_ms(values["ms"], world.control_dt)}

    def setup(self) -> None:
        world, ms = self.world, self.values.ms
        self.longest = int(in_steps(ms, world.control_dt, world.splits_steps)[0])
        self.steps, self.age = self.keep("steps", dtype=int), self.keep("age", dtype=int)
        self.share, self.ms = self.keep("share"), self.keep("ms", report=True)
        if abs((applied := self.applied({"ms": ms}, world)["ms"]) - ms) > 1e-6:
            warn(
                f"This env takes only whole steps of {1000 * world.control_dt:g} ms, so a delay of "
                f"{ms:g} ms acts as {applied:g} ms."
            )

    def reset(self, ids: Array) -> None:
        dt = self.world.control_dt
        steps, share = in_steps(self.size_of("ms", ids), dt, self.world.splits_steps)
        self.steps[ids], self.share[ids], self.age[ids] = steps, share, 0
        self.ms[ids] = np.round(1000 * dt * (steps + share), 9)


class ObservationDelay(OnObservations, Delayed):
    """Observations arrive late."""

    class Values(Delay, Sensors): ...

    def setup(self) -> None:
        super().setup()
        self.rings = self.keep_parts(self.longest + 1)
        self.look_backs: list[tuple[LookBack, set[str]]] = []
        if self.world.splits_steps:
            parts = sensed(self.world, self.values.parts)
            task = self.world.task
            own = task.look_back(self.share)
            # A task cannot look back at a part that a user's term adds.
            others = {k: part for k, part in parts.items() if not own or k in task.user_terms.sizes}
            groups = (own, parts.keys() - others), (Interpolation(self.share, others), others)
            self.look_backs = [(source, set(names)) for source, names in groups if names]
            for source, _ in self.look_backs:
                self.state |= {f"earlier/{name}": array for name, array in source.state.items()}

    def sense(self, parts: Parts, present: Parts, ids: Array, first: Array) -> None:
        rows = self.share[ids] > 0
        if not rows.any():
            return
        now = {name: present[name][ids[rows]] for name in self.rings}
        earlier: Parts = {}
        for source, names in self.look_backs:
            shown = {name: values for name, values in now.items() if name in names}
            earlier |= source.observe(shown, ids[rows], first[rows])
        for name, values in earlier.items():
            if values.dtype.kind == "f":  # so that errors which the sensors have added stay
                values = values + (parts[name][rows] - now[name])
            parts[name][rows & ~first] = values[~first[rows]]

    def observation(self, parts: Parts, ids: Array, first: Array) -> None:
        self.age[ids] += ~first
        for name, ring in self.rings.items() if self.longest else ():
            delay(parts[name], ids, ring, self.age, self.steps)


class ActionDelay(OnActions, Delayed):
    """Actions arrive late."""

    Values = Delay

    def setup(self) -> None:
        super().setup()
        self.ring = self.keep_actions(self.longest + 1)
        self.lateness = self.keep("lateness", self.longest + 1)
        """How late each action of the ring already was, by latency."""

    def reset(self, ids: Array) -> None:
        super().reset(ids)
        self.ring[ids, 0], self.lateness[ids, 0] = self.world.held(ids), 0

    def action(self, actions: Array, ids: Array) -> Array:
        self.age[ids] += 1
        delay(actions, ids, self.ring, self.age, self.steps)
        return actions

    def postpone(self, late: Array, ids: Array) -> Array:
        """Return how late in the step the actions are that `action` has just let through."""
        delay(late, ids, self.lateness, self.age, self.steps)
        return np.asarray(late + self.share[ids])
