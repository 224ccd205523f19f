"""When the policy thinks, and what answers each decision. Nothing here imports torch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from simgym.policies.base import ChunkedPolicy, RunStage, checked_part
from simgym.policies.joining import join
from simgym.policies.orders.notation import REPLIES
from simgym.utils.arrays import Array, Columns, Observation, take
from simgym.utils.spaces import TEXT, as_parts

from .cache import ActionCache
from .delay import DelayTracker
from .free_thinker import FreeThinker
from .plan import PLACE, SUMMARY, TARGET, Sizes, aged, waypoints_of
from .settings import CHUNK_STEPS, ThinkActSettings
from .thinkers import Thinker
from .vlm.thinker import BackboneThinker
from .wiring import Wiring

_SENSES = {"image": np.uint8, "proprio": np.float32, "wrist_image": np.uint8}
_THINKERS = {"grammar": Thinker, "free": FreeThinker, "vlm": BackboneThinker}
PARTS = {
    name: _SENSES | {kind.part: np.uint8 if kind.part == TEXT else np.int64}
    for name, kind in _THINKERS.items()
}
"""The parts that are read, by the setting `language`."""
_COUNTS = ("reasoning_steps", "drafted_tokens", "accepted_tokens")
EVENTS = ("", "new instruction", "finished subgoal", "changed scene", "old plan", "every chunk")
_, INSTRUCTION, SUBGOAL, SCENE, OLD, ALWAYS = range(len(EVENTS))
_SAME_POSE = np.array([0.006, 0.006, 0.006, 0.3])
_SAME_TARGET, _SAME_PLACE, _SAME_OPENING = 0.015, 0.025, 0.2
"""How far a task state may be from a cached one."""


class Controller(ChunkedPolicy):
    """Keeps each env's plan. `run` runs a stage of the networks on arrays."""

    def __init__(
        self, run: RunStage, label_spec: Mapping[str, Any], settings: Mapping[str, Any]
    ) -> None:
        self._run, self.wiring = run, Wiring.of(label_spec)
        self.sizes = self.wiring.sizes(label_spec) if self.wiring else Sizes.of(label_spec)
        self._settings = ThinkActSettings.parse(settings, "policy.").in_effect()
        self.execute, self._spec = self._settings.execute, label_spec
        self.thinker_class: Callable[..., Thinker] = _THINKERS[self._settings.language]
        self._start(0)

    def _start(self, batch: int) -> None:
        sizes, settings = self.sizes, self._settings
        self._random = np.random.default_rng(0)
        self.plans = np.zeros((batch, sizes.plan), np.float32)
        self._orders: list[bytes | None] = [None] * batch
        """The instruction that each plan is for."""
        self._made, self._confidence, self._clock, self._begun = np.zeros((4, batch))
        self._holding = np.zeros(batch, bool)
        self.thinker = self.thinker_class(self._run, self.stage, sizes, self._spec, settings, batch)
        step, most = self._spec.get("step"), settings.max_delay_steps
        self._delays = (
            DelayTracker(batch, sizes.actions, self.execute, most, **step)
            if step and most
            else None
        )
        self.caches = [ActionCache(settings.motion_cache) for _ in range(batch)]

    def reset(self, mask: Array) -> None:
        """The caches outlive an episode, and their clocks run on."""
        if len(mask) != len(self.plans):
            self._start(len(mask))
        self._holding[mask], self._begun[mask] = False, self._clock[mask]
        self._orders = [
            None if ends else order for order, ends in zip(self._orders, mask, strict=True)
        ]
        if self._delays:
            self._delays.reset(mask)

    def join(self, taken: Array, chunk: Array) -> Array:
        """All of the arm's action but its last value, the gripper's, is a displacement."""
        if self.wiring:
            return super().join(taken, chunk)
        if self._delays:
            self._delays.is_lost[:] = True
        return join(taken, chunk, self.sizes.actions - 1, self._settings.blend_steps)

    def join_after(self, ending: Array, share: float, taken: Array, chunk: Array) -> Array:
        if self.wiring:
            return super().join_after(ending, share, taken, chunk)
        rest = np.append(share * ending[:-1], ending[-1])
        return self.join(np.vstack([rest, taken]), chunk)

    def decide_for(self, asking: Array, obs: Observation, time: Array) -> Array:
        batch, rows = len(time), np.flatnonzero(asking)
        if batch != len(self.plans):
            self._start(batch)
        self._clock[rows] = self._begun[rows] + time[rows]
        self.thinker.counts.clear()
        events, hits = np.zeros(batch, np.int64), np.zeros(batch, bool)
        chunks = np.zeros((batch, CHUNK_STEPS, self.sizes.actions), np.float32)
        if len(rows):
            self._decide(seen := self._inputs(obs, rows), chunks, events, hits)
            self._finish(seen, chunks)
        waypoints = waypoints_of(self._present(np.arange(batch)))
        self.details = {"event": events, "cache_hit": hits, "waypoints": waypoints}
        self.details |= {"reply": self.thinker.replies.copy()}
        return self.wiring.from_unit(chunks) if self.wiring else chunks

    def _decide(self, seen: Columns, chunks: Array, events: Array, hits: Array) -> None:
        """`seen` holds the rows that ask, and the other arrays are filled in for them."""
        rows = seen["row"]
        with self.stage("see"):
            seen["cells"], seen["view"] = self._run("see", seen["wrist_image"])
        events[rows] = self._plain_events(seen)
        self._think(_some(seen, events[rows] > 0))
        if self._settings.motion_cache.enabled:
            refused = self._recall(seen, chunks, hits) & (events[rows] == 0)
            events[rows[refused]] = SCENE
            self._think(_some(seen, refused))
            seen = _some(seen, ~hits[rows])
        if len(seen["row"]):
            chunks[seen["row"]] = self._act(seen, events)

    def _finish(self, seen: Columns, chunks: Array) -> None:
        """Stay still where the order is declined, and elsewhere make up for any delay."""
        sizes, blend = self.sizes, self._settings.blend_steps
        for row, proprio in zip(seen["row"], seen["proprio"], strict=True):
            if self.thinker.replies[row]:
                chunks[row], chunks[row, :, -1] = 0, 1 if self._holding[row] else -1
            elif self._delays:
                target = proprio[sizes.pose[:3]] + proprio[sizes.lead]
                chunks[row] = self._delays.catch_up(
                    row, self._clock[row], target, chunks[row], blend
                )

    def _inputs(self, obs: Observation, rows: Array) -> Columns:
        seen = {"row": rows, "clock": self._clock[rows]}
        if self.wiring:
            obs, rows = self.wiring.parts(as_parts(take(obs, rows))), np.arange(len(rows))
        for name, kind in PARTS[self._settings.language].items():
            seen[name] = checked_part(np.asarray(obs[name])[rows], name, kind)
        self.thinker.check(seen[self.thinker.part])
        return seen

    def _is_new(self, seen: Columns) -> Array:
        orders = zip(seen["row"], seen[self.thinker.part], strict=True)
        return np.array([self._orders[row] != order.tobytes() for row, order in orders])

    def _present(self, rows: Array) -> Array:
        """The plans, with their targets moved on for the time that has passed."""
        return aged(self.plans[rows], self._clock[rows] - self._made[rows])

    def _plain_events(self, seen: Columns) -> Array:
        """Those that take no network to notice."""
        triggers, rows = self._settings.event_triggers, seen["row"]
        if not (triggers.enabled and self.thinker.is_rare):
            return np.full(len(rows), ALWAYS)
        old = self._clock[rows] - self._made[rows] > triggers.max_age_seconds - 1e-6
        old &= ~self._holding[rows]  # what is in the hand is harder to see than it was
        old |= self._confidence[rows] < triggers.min_confidence
        return np.where(self._is_new(seen), INSTRUCTION, old * OLD)

    def _check(self, seen: Columns, plans: Array) -> Sequence[Array]:
        with self.stage("check"):
            parts = (seen[name] for name in ("image", "cells", "view", "proprio"))
            return self._run("check", *parts, plans)

    def _act(self, seen: Columns, events: Array) -> Array:
        """Chunks from the plans. One that turns out to be finished or stale is made again first."""
        rows, settings = seen["row"], self._settings
        features, fit, holding = self._check(seen, self._present(rows))
        let_go, self._holding[rows] = self._holding[rows] & (holding < 0.5), holding >= 0.5
        self.thinker.note_holding(rows[self._holding[rows]])
        found = np.where(let_go, SUBGOAL, SCENE * (fit < settings.event_triggers.min_fit))
        if (stale := (found > 0) & (events[rows] == 0)).any():
            events[rows[stale]], again = found[stale], _some(seen, stale)
            self._think(again)
            features[stale] = self._check(again, self._present(again["row"]))[0]
        with self.stage("act"):
            noise = np.zeros((len(rows), CHUNK_STEPS, self.sizes.actions), np.float32)
            if settings.temperature:
                noise += self._random.normal(0, settings.temperature, noise.shape)
            (chunks,) = self._run("act", features, noise)
        if settings.motion_cache.enabled:
            self._store(seen, chunks)
        return chunks

    def _think(self, seen: Columns) -> None:
        if not len(rows := seen["row"]):
            return
        made = self.thinker.think(seen | {"is_new": self._is_new(seen)})
        (self.plans[rows], self._confidence[rows]), self._made[rows] = made, self._clock[rows]
        for row, order in zip(rows, seen[self.thinker.part], strict=True):
            self._orders[row] = order.tobytes()

    def verbalise(self, row: int = 0) -> str:
        """Return the reasoning behind an env's plan, as written or decoded from its latents. For
        an order that is declined, it ends with why."""
        return self.thinker.verbalise(row) if row < len(self._orders) and self._orders[row] else ""

    def _task_states(self, seen: Columns) -> tuple[Array, Array]:
        """The plans, and all that a chunk depends on beside the view, in units of tolerance."""
        plans, pose = self._present(seen["row"]), seen["proprio"][:, self.sizes.pose]
        points = waypoints_of(plans)
        opening = seen["proprio"][:, self.sizes.opening, None] / _SAME_OPENING
        something = plans[:, SUMMARY].any(1, keepdims=True)
        parts = pose / _SAME_POSE, points[:, TARGET] / _SAME_TARGET, points[:, PLACE] / _SAME_PLACE
        return plans, np.hstack([*parts, opening, 2 * something]).astype(np.float32)

    def _store(self, seen: Columns, chunks: Array) -> None:
        with self.stage("cache"):
            _, states = self._task_states(seen)
            for row, chunk, *key in zip(seen["row"], chunks, seen["view"], states, strict=True):
                holding = self._holding[row]
                self.caches[row].add(self._clock[row], *key, chunk=chunk, holding=holding)

    def _recall(self, seen: Columns, chunks: Array, hits: Array) -> Array:
        """Fill in the cached chunks. Returns the mask of those whose target failed the check."""
        rows, settings = seen["row"], self._settings
        with self.stage("cache"):
            plans, states = self._task_states(seen)
            queries = zip(rows, seen["view"], states, strict=True)
            slots = [self.caches[row].find(self._clock[row], *query) for row, *query in queries]
        found, refused = np.array([slot is not None for slot in slots]), np.zeros(len(rows), bool)
        if settings.motion_cache.semantic_verify and found.any():
            fit = self._check(_some(seen, found), plans[found])[1]
            refused[found] = fit < settings.event_triggers.min_fit
        for row, slot, stale in zip(rows, slots, refused, strict=True):
            if slot is not None and stale:
                self.caches[row].evict(slot)
            elif slot is not None:
                chunks[row], hits[row] = self.caches[row].get(slot, "chunk"), True
                self._holding[row] |= self.caches[row].get(slot, "holding")
        return refused

    def counts(self) -> dict[str, int]:
        thoughts, hits = (int(np.count_nonzero(self.details[k])) for k in ("event", "cache_hit"))
        own = {name: self.thinker.counts[name] for name in _COUNTS}
        return {"thoughts": thoughts * self.thinker.is_rare, "cache_hits": hits, **own}

    def overlay(self, row: int) -> dict[str, Any]:
        """Return what a video shows of the last decision."""
        event, hit = (self.details[name][row] for name in ("event", "cache_hit"))
        notes = [f"Think: {EVENTS[event]}"] * bool(event and self.thinker.is_rare)
        notes = [REPLIES[reply]] if (reply := self.details["reply"][row]) else notes
        return {
            "waypoints": self.details["waypoints"][row],
            "notes": notes + ["cache hit"] * int(hit),
        }


def _some(seen: Columns, mask: Array) -> Columns:
    return seen if mask.all() else {name: part[mask] for name, part in seen.items()}
