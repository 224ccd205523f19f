"""From played episodes to a score: what each one weighs, and how much evidence they are."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar

import numpy as np

from simgym.evaluation.cases import Cases, EpisodeSpec
from simgym.evaluation.routing import Routing, summarise_routing
from simgym.utils.intervals import student_interval, wilson_interval

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


@dataclass
class Episode:
    """How one episode went. Its `length` is in steps."""

    total_reward: float
    length: int
    success: bool | None
    """`None` for an env that does not say."""
    failure: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    struck: bool | None = None
    """Whether a disturbance that is an event happened, if there is such a one."""
    signature: int = 0
    """A checksum of its first and last observations."""
    routing: Routing | None = None


class _Entry(NamedTuple):
    spec: EpisodeSpec
    episode: Episode
    weight: Fraction
    repeats: bool
    """Whether all episodes of its case and start are the same one."""
    counts: bool


@dataclass(frozen=True)
class Scorer:
    """Turns played episodes into rates, means and 95% intervals."""

    cases: Cases
    cases_are_sample: bool = True
    error_metrics: Sequence[str] = ()
    varies: bool = False
    """Whether something outside the env, such as a latency trace, sets episodes apart."""
    rate_metrics: Sequence[str] = ()

    def score(self, played: Iterable[tuple[EpisodeSpec, Episode]]) -> dict[str, Any]:
        """Return the totals as JSON, and the same for each of "cases" and of any "kinds"."""
        by_case = _grouped(played, lambda pair: pair[0].case.name)
        entries = [self._weigh(by_case[c.name]) for c in self.cases.cases if c.name in by_case]
        rows = [self._row(some) for some in entries]
        every = [entry for some in entries for entry in some]
        kinds = _grouped(every, lambda entry: entry.spec.case.kind or "other")
        groups = [
            {"name": kind, "cases": len({e.spec.case.name for e in some})} | self._summarise(some)
            for kind, some in sorted(kinds.items())
            if 1 < len(kinds) < len(rows)
        ]
        return self._summarise(every) | {"cases": rows} | ({"kinds": groups} if groups else {})

    def _weigh(self, played: Sequence[tuple[EpisodeSpec, Episode]]) -> list[_Entry]:
        """One case's episodes. However many a start has had, together they weigh the same."""
        case = played[0][0].case
        fixed = case.name in self.cases.fixed and not self.varies
        outcomes = defaultdict(list)
        for spec, episode in played:
            outcomes[spec.start].append((episode.signature, episode.total_reward, episode.length))
        repeats = {
            s: len(all_) > 1 and (fixed or len(set(all_)) == 1) for s, all_ in outcomes.items()
        }
        # An episode that fails before the strike counts, or early failures would flatter a policy.
        # But where episodes go through and none is struck, the event cannot happen.
        episodes = [episode for _, episode in played]
        exposed = any(e.struck for e in episodes) or not any(e.success for e in episodes)
        return [
            _Entry(
                spec,
                episode,
                Fraction(self.cases.usual(case), len(outcomes[spec.start])),
                repeats[spec.start],
                episode.struck is not False or (exposed and episode.success is False),
            )
            for spec, episode in played
        ]

    def _row(self, entries: Sequence[_Entry]) -> dict[str, Any]:
        case = entries[0].spec.case
        row = {"name": case.name} | ({"content": case.content} if case.content else {})
        failed = [n for n, entry in enumerate(entries) if entry.episode.success is False]
        first = min(failed, key=lambda n: not entries[n].episode.struck, default=None)
        return row | self._summarise(entries) | {"first_failure": first}

    def _summarise(self, played: Sequence[_Entry]) -> dict[str, Any]:
        counted = [entry for entry in played if entry.counts]
        entries = counted or played
        routes = [e.episode.routing for e in played if e.episode.routing]
        draws, sampled = self._draws(entries, played)
        weights = [sum(entry.weight for entry in draw) for draw in draws]
        size = float(sum(weights) ** 2 / sum(weight**2 for weight in weights))  # Kish's
        rate = _success_rate(counted)
        returns = [_mean(draw, lambda episode: episode.total_reward) for draw in draws]
        spread = student_interval(returns, [float(weight) for weight in weights], limits=[0])
        summary = {
            "episodes": len(played),
            "success_rate": rate,
            "success_ci95": None if rate is None else list(wilson_interval(rate, size)),
            "sample_size": size,
            "sampled": sampled,
            "repeated_episodes": sum(e.repeats and e.spec.round > 0 for e in played),
            **self._metrics(entries),
            "failures": dict(Counter(e.episode.failure for e in entries if e.episode.failure)),
            "mean_return": _mean(entries, lambda episode: episode.total_reward),
            "return_ci95": spread and list(spread),
            "mean_length": _mean(entries, lambda episode: episode.length),
        }
        if any(entry.episode.struck is not None for entry in played):
            summary |= {
                "struck_episodes": sum(bool(entry.episode.struck) for entry in played),
                "scored_episodes": len(counted),
                "success_rate_of_all": _success_rate(played),
            }
        return summary | ({"routing": summarise_routing(routes)} if routes else {})

    def _draws(
        self, entries: Sequence[_Entry], played: Sequence[_Entry]
    ) -> tuple[list[list[_Entry]], str]:
        """The episodes in groups that are independent evidence, and what such a group is."""
        starts = {(entry.spec.case.name, entry.spec.start) for entry in played}
        by_case = self.cases_are_sample and len({name for name, _ in starts}) > 1
        by_whole = len({entry.spec.case.part_of or entry.spec.case.name for entry in played}) > 1

        def draw(entry: _Entry) -> tuple[Any, ...]:
            case, start, number, _ = entry.spec
            if by_case:
                return (case.part_of if by_whole and case.part_of else case.name,)
            alike = entry.repeats or (start is not None and len(starts) > 1)
            return (case.name, start) if alike else (case.name, start, number)

        groups = _grouped(entries, draw)
        return list(groups.values()), "episodes" if min(map(len, groups)) == 3 else "cases"

    def _metrics(self, entries: Sequence[_Entry]) -> dict[str, Any]:
        """Each is a mean over the episodes that have it."""
        found: dict[str, dict[str, Any]] = {"metrics": {}}
        for name in dict.fromkeys(name for entry in entries for name in entry.episode.metrics):
            having = [entry for entry in entries if name in entry.episode.metrics]
            if name.partition("/")[0] in self.rate_metrics:
                having = [one._replace(weight=one.weight * one.episode.length) for one in having]
            apart = name in self.error_metrics
            groups = _grouped(having, lambda e: apart and e.episode.success is False)  # noqa: B023
            means = {k: _mean(some, lambda e: e.metrics[name]) for k, some in groups.items()}  # noqa: B023
            found["metrics"][name] = means.get(False)
            if apart:
                found.setdefault("failed_metrics", {})[name] = means.get(True)
            if (count := len(groups.get(False, ()))) < len(entries):
                found.setdefault("metric_episodes", {})[name] = count
        return found


def _grouped(entries: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return dict(groups)


def _mean(entries: Sequence[_Entry], value: Callable[[Episode], float]) -> float:
    weights = np.array([float(entry.weight) for entry in entries])
    values = [value(entry.episode) for entry in entries]
    return float(np.average(values, weights=weights / weights.max()))


def _success_rate(entries: Sequence[_Entry]) -> float | None:
    """In fractions, so that no rounding keeps a rate from a threshold that it meets."""
    if all(entry.episode.success is None for entry in entries):
        return None
    won = sum(entry.weight for entry in entries if entry.episode.success)
    return float(won / sum(entry.weight for entry in entries))
