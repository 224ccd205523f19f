"""How a task describes what an evaluation plays, and what it has had to leave out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from simgym.utils.arrays import Array, Info


@dataclass(frozen=True)
class Case:
    """One row of an evaluation: episodes that start from the same `reset` options."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    starts: tuple[str, Sequence[Any]] | None = None
    """A further option and its values, which the episodes take in turn. `reset` gets a list with
    one an env. By default, each value is played once."""
    content: str = ""
    """A hash of the data that it plays. Cases of equal content count once."""
    shares_batch: bool = False
    """Whether `reset` takes every option as a list with one an env, so that other such cases can
    play beside it. The list has `None` for an env whose case lacks the option."""
    steps: int = 0
    """How long its episodes last, if that is known. Those of like length share a batch."""
    part_of: str = ""
    """What it is a part of, as a window is of a clip. The parts of one whole are alike, so an
    interval over several wholes counts them as one."""
    kind: str = ""
    """The group that it counts in, such as dances, where a score has several."""


class OtherRule(NamedTuple):
    """How others score a task. `simgym eval` gives that too, from episodes of its own."""

    name: str
    settings: Mapping[str, Any]
    """The env's settings that differ under it."""
    judge: Callable[[Any, Info], tuple[Array, dict[str, Array]]]
    """Given the env and the info after a step, it returns the mask of the envs that keep the rule,
    and errors [envs] by name, which are averaged over each episode."""


class Reference(NamedTuple):
    """A built-in policy that `simgym eval` scores beside the user's, on the same episodes."""

    name: str
    policy: str
    settings: Mapping[str, Any]
    """All the env's settings for it."""
    does_nothing: bool = False
    """Whether the episodes in which it succeeds count as having nothing to do."""


class LeftOut(dict[str, str]):
    """The reason for each file that an env lacks, by its name."""

    def __init__(self) -> None:
        self.failures: set[str] = set()
        """The names of those that would have been cases, had they loaded."""


_left_out: ContextVar[LeftOut] = ContextVar("left_out")


def leave_out(name: object, reason: str, is_failure: bool = False) -> None:
    """While an env is being made or lists its cases, have the results on it say that it lacks a
    file, and why. With `is_failure`, they also give the success rate in which the file is a case
    that failed."""
    found = _left_out.get(LeftOut())
    found[str(name)] = reason
    if is_failure:
        found.failures.add(str(name))


@contextmanager
def noting_left_out() -> Iterator[LeftOut]:
    """Yield a dict that collects what `leave_out` is told within the block, with the reasons."""
    token = _left_out.set(found := LeftOut())
    try:
        yield found
    finally:
        _left_out.reset(token)
