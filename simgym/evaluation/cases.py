"""Which episodes are played: each case's share of them, and each episode's seed.

Whatever scores, records or shows a policy chooses its episodes here.
"""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any, Literal, NamedTuple, Self

from simgym.adapters.making import task_in
from simgym.batched import Case
from simgym.errors import UserError

Purpose = Literal["scoring", "collecting"]
_SEEDS = 2**29
_FIRST_SEED: dict[Purpose, int] = {"scoring": 2 * _SEEDS, "collecting": 3 * _SEEDS}
"""Each purpose has its own range, far from the seeds that runs are given, and within the 31 bits
that any library takes. So no policy is scored on an episode that was collected for it."""
_FOREIGN_EPISODES = 20


class EpisodeSpec(NamedTuple):
    """One episode to play: its case, its start and its seed."""

    case: Case
    start: int | None
    """Which of the case's `starts` it takes, if there are any."""
    round: int
    """How many episodes of this case and start come before it."""
    seed: int

    @property
    def options(self) -> dict[str, Any] | None:
        """What `reset` takes in a batch of one."""
        return options_of([self])

    @property
    def phase(self) -> float:
        """A draw from [0, 1) that all rounds of this case and start share."""
        return (self.seed - self.round) % _SEEDS / _SEEDS


def options_of(specs: Sequence[EpisodeSpec]) -> dict[str, Any] | None:
    """Return the options of `reset` that begin each of `specs` in an env of its own. They are all
    of one case, or of cases that share a batch."""

    alike = all(spec.case is specs[0].case for spec in specs)
    own = [({} if alike else spec.case.options) | _start(*spec[:2]) for spec in specs]
    lists = {key: [one.get(key) for one in own] for key in {k: 0 for one in own for k in one}}
    return (specs[0].case.options if alike else {}) | lists or None


def _start(case: Case, start: int | None) -> dict[str, Any]:
    return {case.starts[0]: case.starts[1][start or 0]} if case.starts else {}


@dataclass(frozen=True)
class Cases:
    """An env's distinct cases, in its own order, under names that differ."""

    cases: list[Case]
    episodes_per_case: int = _FOREIGN_EPISODES
    copies: list[tuple[str, str]] = field(default_factory=list)
    """The name of each case that is left out, and of the one that has its content."""
    fixed: frozenset[str] = frozenset()
    """The names of those in whose episodes the seed changes nothing."""

    @classmethod
    def of(cls, env: Any) -> Self:
        """Collect the cases of any env. Another library's has one, which is named "all"."""
        if (task := task_in(env)) is None:
            return cls([Case("all")])
        given = [Case("all")]
        # A wrapper may itself feed a task that has no cases, such as the live humanoid.
        with suppress(*(() if task is env.unwrapped else (UserError,))):
            given = task.cases()
        if not given or any(case.starts and not len(case.starts[1]) for case in given):
            raise UserError(f"{type(task).__name__}.cases() must give a case, and each a start.")
        cases, copies = _distinct(given)
        # What a wrapper draws, the task cannot know.
        bare = task is env.unwrapped
        fixed = (c.name for c in cases if bare and task.repeats_exactly(c.options | _start(c, 0)))
        return cls(cases, task.episodes_per_case, copies, frozenset(fixed))

    @cached_property
    def _round(self) -> list[tuple[Case, int | None]]:
        """Every case and start once. Each case has a turn before any has its second."""
        pairs = [
            (case, start)
            for case in self.cases
            for start in (range(len(case.starts[1])) if case.starts else [None])
        ]
        return sorted(pairs, key=lambda pair: pair[1] or 0)

    @property
    def round_size(self) -> int:
        """The fewest episodes in which every case and start is played."""
        return len(self._round)

    def usual(self, case: Case) -> int:
        """Return the episodes that a case, or each of its starts, gets by default. However many it
        does get, this is its weight in a score."""
        return 1 if case.starts else self.episodes_per_case

    def spec(self, index: int, seed: int, purpose: Purpose = "scoring") -> EpisodeSpec:
        """Return the episode numbered `index`, when the cases are played in turn for ever."""
        number, place = divmod(index, self.round_size)
        return _spec(*self._round[place], number, seed, purpose)

    def repeats(self, episodes: int) -> int:
        """Return how many of the first `episodes` begin as an earlier one does, and meet the
        same world. A policy that draws nothing at random repeats itself in them."""
        rounds, rest = divmod(episodes, self.round_size)
        places = (n for n, (case, _) in enumerate(self._round) if case.name in self.fixed)
        return sum(max(0, rounds + (place < rest) - 1) for place in places)

    def plan(
        self, seed: int, episodes: int | None = None, most: int | None = None
    ) -> list[EpisodeSpec]:
        """List the episodes of an evaluation. Every case and start gets at least one.

        Args:
            episodes: How many in all. By default, the usual number for each.
            most: With no `episodes`, a limit to which the usual numbers are cut in proportion.
        """
        pairs = sorted(self._round, key=lambda pair: (pair[1] or 0, pair[0].name))
        counts = [self.usual(case) for case, _ in pairs]
        if episodes:
            counts = _apportion(episodes, counts)
        elif most and (total := sum(counts)) > most:
            counts = [max(1, usual * most // total) for usual in counts]
        return [
            _spec(case, start, number, seed, "scoring")
            for (case, start), times in zip(pairs, counts, strict=True)
            for number in range(times)
        ]


def _spec(case: Case, start: int | None, number: int, seed: int, purpose: Purpose) -> EpisodeSpec:
    """Its seed follows from its name, and so not from which other cases there are."""
    key = json.dumps([int(seed), case.name, start]).encode()
    first = int.from_bytes(hashlib.sha256(key).digest()[:8])
    return EpisodeSpec(case, start, number, _FIRST_SEED[purpose] + (first + number) % _SEEDS)


def _apportion(total: int, weights: Sequence[int]) -> list[int]:
    """Shares of `total` in proportion to `weights`, and of one at least."""
    whole = sum(weights)
    counts = [max(1, total * weight // whole) for weight in weights]
    while step := (sum(counts) < total) - (total < sum(counts) > len(counts)):
        owed = [total * w - whole * n for w, n in zip(weights, counts, strict=True)]
        able = (at for at, n in enumerate(counts) if n + step)
        for at in sorted(able, key=lambda at: -step * owed[at])[: abs(total - sum(counts))]:
            counts[at] += step
    return counts


def _fingerprint(case: Case) -> str:
    def plain(value: Any) -> Any:
        return value.tolist() if hasattr(value, "tolist") else repr(value)

    return json.dumps([case.name, case.options, case.starts], default=plain, skipkeys=True)


def _distinct(given: Sequence[Case]) -> tuple[list[Case], list[tuple[str, str]]]:
    """Which copy stays, and which namesake is numbered, does not depend on their order."""
    kept: dict[str, tuple[int, Case]] = {}
    copies, names, taken = [], {case.name for case in given}, set()
    for place, case in sorted(enumerate(given), key=lambda pair: (pair[1].name, pair[1].content)):
        if (key := case.content or _fingerprint(case)) in kept:
            copies.append((case.name, kept[key][1].name))
            continue
        name = case.name
        if name in taken:
            name = next(new for n in count(2) if (new := f"{case.name}-{n}") not in names)
        names.add(name)
        taken.add(name)
        kept[key] = place, replace(case, name=name)
    return [case for _, case in sorted(kept.values(), key=lambda pair: pair[0])], copies
