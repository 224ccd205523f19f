"""An env's disturbances, acting together."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from simgym.disturbances.base import Disturbance, Parts, World
from simgym.disturbances.channels import disturbable
from simgym.disturbances.choice import choose
from simgym.disturbances.curriculum import Curriculum
from simgym.disturbances.delays import ActionDelay, Delayed
from simgym.utils.arrays import NO_ROWS, Array, Info
from simgym.utils.spaces import action_type, join, split

Bounds = Mapping[str, tuple[float, float]]


class Suite:
    """Calls each disturbance's hooks for a batch of envs. It is false if none does anything."""

    def __init__(
        self, given: Mapping[str, Any], world: World, curriculum: Curriculum | None = None
    ) -> None:
        self.world, self.curriculum = world, curriculum
        choices = choose(given, world)
        self.members = {choice.name: choice.kind(choice.values, world) for choice in choices}
        self._choices = {choice.name: choice for choice in choices}
        self._hooks: dict[str, Any] = dict(self.members)
        for name, member in self.members.items():
            allow_ranges(member, ranges := self._choices[name].ranges)
            if ranges and not member.reads_ranges:
                self._hooks[name] = RowByRow(member)
        self.strength = self._first_strength = 0.0 if curriculum else 1.0
        """What the curriculum has reached. An episode keeps the strength that it began with."""
        self._actors, self._observers = self._with_hook("action"), self._with_hook("observation")
        self._sensors, self._movers = self._with_hook("sense"), self._with_hook("before_step")
        self._delays = {k: v for k, v in self.members.items() if isinstance(v, Delayed)}
        self.delays_actions = any(isinstance(one, ActionDelay) for one in self._actors)
        observed = self._observers or self._sensors
        self.remembers_observations = any(
            member.remembers and self._hooks[name] in (*self._observers, *self._sensors)
            for name, member in self.members.items()
        )
        spaces = disturbable(world) if observed else {}
        self._seen = {
            name: np.zeros((world.num_envs, *(space.shape or ())), space.dtype)
            for name, space in spaces.items()
        }

    def _with_hook(self, hook: str) -> list[Any]:
        idle = getattr(Disturbance, hook)
        names = (name for name, one in self.members.items() if getattr(type(one), hook) is not idle)
        return [self._hooks[name] for name in names]

    @property
    def is_random(self) -> bool:
        """Whether an episode's seed changes what the members do to it."""
        return any(c.kind.is_random or c.vary or c.ranges for c in self._choices.values())

    def __bool__(self) -> bool:
        return bool(self.members)

    def _chosen(self, moves_rig: bool | None) -> list[tuple[str, Disturbance]]:
        return [pair for pair in self.members.items() if moves_rig in (None, pair[1].moves_rig)]

    def seed(self, seed: int, moves_rig: bool | None = None) -> None:
        """Give each member a stream that neither the scene nor another member draws from.
        `moves_rig` chooses only the members that do so, or only the others."""
        for name, member in self._chosen(moves_rig):
            key = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(name.encode()),))
            member.random = np.random.default_rng(key)
        self.strength = self._first_strength

    def resume_at(self, strength: float) -> None:
        """Put the curriculum where an earlier run left it. Seeded resets then return there."""
        self.strength = self._first_strength = strength

    def reset(self, ids: Array, moves_rig: bool | None = None) -> None:
        for name, member in self._chosen(moves_rig):
            choice = self._choices[name]
            share = member.random.random(len(ids)) if choice.vary else 1.0
            member.strength[ids] = self.strength * share
            draw_values(member, choice.ranges, ids)
            for value, sizes in member.kept_sizes.items():
                sizes[ids] = member.size_of(value, ids)
            member.streams.begin(ids, member.random)
            self._hooks[name].reset(ids)
        if not moves_rig:
            self._commit(ids)

    def act(self, actions: Array, ids: Array, late: Array | None) -> tuple[Array, Array | None]:
        """Ready the envs `ids` for a step. Return every env's action as it reaches them, and how
        `late` in the step that is."""
        if self._actors and len(ids):
            actions, kind = np.array(actions), action_type(self.world.action_space)
            rows = actions.take(ids, 0)
            for member in self._actors:
                rows = member.action(np.ascontiguousarray(rows, kind), ids)
                if isinstance(member, ActionDelay) and self.world.splits_steps:
                    late = np.zeros(len(actions)) if late is None else late.copy()
                    late[ids] = member.postpone(late[ids], ids)
            actions[ids] = rows
        for member in self._movers:
            member.before_step(ids)
        return actions, late

    def record(self, stepped: int, terminated: Array, ended: Array, info: Info) -> Info:
        """Move the curriculum on by a step, and return what `info["disturbances"]` shows of it."""
        if self.curriculum:
            self.strength = self.curriculum.advance(self.strength, stepped, terminated, ended, info)
        return {
            name: {key: values.copy() for key, values in member.report.items()}
            for name, member in self.members.items()
        }

    def observe(self, observation: Any, stepped: Array, begun: Array) -> Any:
        """Return what the policy sees of a batch. Envs that neither stepped nor began see no
        change."""
        if not self._seen:
            return observation
        space, count = self.world.observation_space, self.world.num_envs
        first, fresh = np.zeros((2, count), bool)
        first[begun] = fresh[begun] = fresh[stepped] = True
        ids, clean = fresh.nonzero()[0], split(space, observation)
        parts = {
            name: np.asarray(clean[name], seen.dtype).take(ids, 0)
            for name, seen in self._seen.items()
        }
        for member in self._sensors if len(ids) else ():
            member.sense(parts, clean, ids, first[ids])
        for member in self._observers if len(ids) else ():
            member.observation(parts, ids, first[ids])
        for name, seen in self._seen.items():
            if len(ids) == count:
                seen[...] = parts[name]
            else:
                seen[ids] = parts[name]
                parts[name] = seen.copy()
        return join(space, observation, parts)

    def arrays(self) -> dict[str, Array]:
        """Return the live arrays that a snapshot must hold, beside `get_state`."""
        arrays = {f"disturbances/seen/{name}": seen for name, seen in self._seen.items()}
        for name, member in self.members.items():
            arrays |= {f"disturbances/{name}/{key}": array for key, array in member.state.items()}
        return arrays

    def get_state(self) -> dict[str, Any]:
        streams = {name: member.random.bit_generator.state for name, member in self.members.items()}
        return {"strength": self.strength, "random": streams}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Restore what `get_state` gave, once the `arrays` are restored."""
        self.strength = state["strength"]
        for name, member in self.members.items():
            member.random.bit_generator.state = state["random"][name]
        self._commit(np.arange(self.world.num_envs))

    def renewed_arrays(self) -> set[str]:
        """Return those of `arrays` that a snapshot of version 1 cannot fill, and `renew` does."""
        return {
            f"disturbances/{name}/{key}"
            for name, member in self.members.items()
            for key in member.state
            if key == "stream" or (name in self._delays and key != "strength")
        }

    def renew(self) -> Array:
        """Give the episodes under way new streams, and delays with nothing on their way. Return
        the envs that must be observed as if they had just begun."""
        everyone = np.arange(self.world.num_envs)
        for member in self.members.values():
            member.streams.begin(everyone, member.random)
        for member in self._delays.values():
            member.reset(everyone)
        return everyone if "observation_delay" in self._delays else NO_ROWS

    def _commit(self, ids: Array) -> None:
        if self and self.world.simulator:
            self.world.simulator.commit(ids)


def allow_ranges(member: Disturbance, bounds: Bounds) -> None:
    """Give `member` an array [envs] for each value that is a range."""
    for name in bounds:
        kind = type(getattr(member.values, name))
        member.drawn_values[name] = member.keep(f"drawn_{name}", dtype=kind, report=True)


def draw_values(member: Disturbance, bounds: Bounds, ids: Array) -> None:
    """Draw each ranged value uniformly for the episodes `ids`."""
    for name, (low, high) in bounds.items():
        drawn, random = member.drawn_values[name], member.random
        if drawn.dtype.kind == "i":
            drawn[ids] = random.integers(int(low), int(high) + 1, len(ids))
        else:
            drawn[ids] = random.uniform(low, high, len(ids))


class RowByRow:
    """Gives ranges to a disturbance that reads plain numbers from its `values`, by calling its
    hooks for one env at a time."""

    def __init__(self, member: Disturbance) -> None:
        self._member = member

    def _turns(self, ids: Array) -> Iterator[slice]:
        member, widest = self._member, self._member.values
        for row, env in enumerate(ids):
            own = {name: drawn[env].item() for name, drawn in member.drawn_values.items()}
            member.values = widest.model_copy(update=own)
            yield slice(row, row + 1)
        member.values = widest

    def reset(self, ids: Array) -> None:
        for row in self._turns(ids):
            self._member.reset(ids[row])

    def action(self, actions: Array, ids: Array) -> Array:
        return np.concatenate([self._member.action(actions[r], ids[r]) for r in self._turns(ids)])

    def before_step(self, ids: Array) -> None:
        for row in self._turns(ids):
            self._member.before_step(ids[row])

    def observation(self, parts: Parts, ids: Array, first: Array) -> None:
        for row in self._turns(ids):
            own = {name: part[row] for name, part in parts.items()}
            self._member.observation(own, ids[row], first[row])
            for name, part in own.items():
                parts[name][row] = part
