"""Plans from an order in free language: read it once, look, remember, reason and choose."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from simgym.policies.orders import notation
from simgym.policies.orders.cues import cued_reader
from simgym.policies.orders.notation import PLACE, REPLIES, TRAITS, Conclusion, Notation
from simgym.policies.orders.pieces import pieces_of, plain
from simgym.policies.orders.scene import SceneMemory
from simgym.policies.speculation import staged_reader
from simgym.utils.arrays import Array, Columns
from simgym.utils.spaces import TEXT
from simgym.utils.text import text_of

from .plan import FIRST_PATCH, HAND, NOTHING
from .thinkers import Thinker

_NEWS = 0.15
"""By how much a value of the remembered scene must change for the order to be reasoned anew."""


class FreeThinker(Thinker):
    """Only the conclusion of its reasoning tells the plan what was asked."""

    part = TEXT

    def _start(self, label_spec: Mapping[str, Any], batch: int) -> None:
        self._notation, self._traits = Notation(label_spec["steps"]), label_spec["traits"]
        self._belt = label_spec["proprio"]["names"].index("belt_speed")
        self._steps: list[list[int]] = [[] for _ in range(batch)]
        self.scenes = [self._new_scene() for _ in range(batch)]
        self._concluded: list[tuple[Array, Conclusion] | None] = [None] * batch
        self._travel, self._looked = np.zeros((2, batch))
        """How far each belt had gone at the last look, in metres, and when that was."""

    def _new_scene(self) -> SceneMemory:
        bins = len(self.sizes.places)
        return SceneMemory(TRAITS.start + self._traits["fixed"] + bins, bins)

    @property
    def is_rare(self) -> bool:
        return True

    def check(self, orders: Array) -> None:
        """Any bytes will do."""

    def note_holding(self, rows: Array) -> None:
        for row in rows:
            self.scenes[row].note_grasp()

    def think(self, seen: Columns) -> tuple[Array, Array]:
        rows, proprio = seen["row"], seen["proprio"]
        for row, text in zip(rows[seen["is_new"]], seen[TEXT][seen["is_new"]], strict=True):
            with self._stage("parse"):
                self._steps[row] = self._parse(text)
            self.scenes[row], self._concluded[row] = self._new_scene(), None
        self._travel[rows] += proprio[:, self._belt] * (seen["clock"] - self._looked[rows])
        self._travel[rows[seen["is_new"]]], self._looked[rows] = 0, seen["clock"]
        with self._stage("read"):
            memory, prior, points, sightings = self._run(
                "read", seen["image"], seen["view"], proprio
            )
            tools = proprio[:, self.sizes.pose[:2]]
            sightings = np.array(sightings)
            sightings[:, HAND, PLACE] = tools
            for places in (sightings[..., PLACE], tools[:, None]):
                places[..., 1] -= self._travel[rows, None]
            for at, (row, own) in enumerate(zip(rows, sightings, strict=True)):
                is_holding = own[HAND, notation.PRESENT] > 0.5
                self.scenes[row].look(own[FIRST_PATCH:], own[HAND] if is_holding else None)
                self._note_look(row, seen["image"][at], points[at], own, seen["is_new"][at])
        with self._stage("reason"):
            conclusions = [self._conclusion(row) for row in rows]
        with self._stage("plan"):
            chosen = np.array(list(map(self._choose, rows, conclusions, tools)), np.int64)
            token, goal = np.ascontiguousarray(chosen.T)
            plans, confidence = self._run("plan", token, goal, memory, prior, points, proprio)
        return plans, confidence

    def _note_look(
        self, row: int, image: Array, points: Array, sightings: Array, new: bool
    ) -> None:
        """Keep what else the reasoning needs of a look. It is the first if the order is `new`."""

    def _parse(self, encoded: Array) -> list[int]:
        """Return the likeliest steps, or none if the reader is unsure of them."""
        if not (text := plain(text_of(encoded))):
            return []
        lent = [encoded[None]] * bool(self.settings.backbone)
        memory, prior = self._run("hear", pieces_of([text]), *lent)
        read = staged_reader(self._run, "parse_", memory[0], prior[0])
        steps, certainty = [notation.START], 1.0
        while steps[-1] != notation.END and len(steps) <= notation.MAX_STEPS:
            logits = read(steps[-1:], len(steps) - 1)[0][0]
            certainty /= np.exp(logits - logits.max()).sum()
            steps.append(int(logits.argmax()))
        is_clear = steps[-1] == notation.END and certainty >= self.settings.min_certainty
        is_whole = is_clear and self._notation.is_whole(steps[:-1])
        return self._notation.turned_round(steps[1:-1]) if is_whole else []

    def _conclusion(self, row: int) -> Conclusion:
        """Reason, unless the scene is as it was. An order that was taken on is not dropped for what
        is seen later, since the arm is then in the way."""
        scene, earlier = self.scenes[row].objects, self._concluded[row]
        nothing = np.zeros(len(scene), np.int64)
        if not (self._steps[row] and len(scene)):
            return Conclusion(
                nothing, nothing, notation.NO_SUCH if self._steps[row] else notation.UNCLEAR
            )
        if earlier and self.settings.event_triggers.enabled and not _is_news(earlier[0], scene):
            return earlier[1]
        found = self._reason_over(row, scene)
        if found.reply and earlier and not earlier[1].reply:
            goals, turns = (np.append(old, nothing)[: len(scene)] for old in earlier[1][:2])
            found = Conclusion(goals, turns, 0)
        self._concluded[row] = scene.copy(), found
        return found

    def _reason_over(self, row: int, scene: Array) -> Conclusion:
        settings, steps = self.settings, np.array([self._steps[row]])
        if not settings.think:
            return Conclusion.of(self._run("answer", scene[None], steps)[0][0])
        if not settings.latent_reasoning:
            reader = partial(cued_reader, self._run, self._notation, self._steps[row], scene)
            self._write(row, reader, notation.MAX_TOKENS)
            return self._notation.conclude(self._texts[row], len(scene))
        self._latents[row] = self._facts(scene, self._steps[row]) * (not settings.zero_latents)
        self.counts["reasoning_steps"] += steps.shape[1]
        return Conclusion.of(self._latents[row][-1])

    def _facts(self, scene: Array, steps: Sequence[int]) -> Array:
        """Return the reasoner's latents [steps, objects, facts] after each step."""
        latents, known = [self._notation.first_facts(scene[None])], self._run("survey", scene[None])
        for step in np.array(steps)[:, None]:
            latents.append(self._run("step", latents[-1], *known, step)[0])
        return np.concatenate(latents[1:])

    def _choose(self, row: int, conclusion: Conclusion, tool: Array) -> tuple[int, int]:
        """Return the token that the plan is to be about, and its goal."""
        scene, self.replies[row] = self.scenes[row], conclusion.reply
        slot, is_held = scene.choose(conclusion, tool)
        if slot < 0 or conclusion.reply:
            return NOTHING, 0
        return HAND if is_held else FIRST_PATCH + scene.tokens[slot], conclusion.goals[slot]

    def verbalise(self, row: int) -> str:
        reply, text = REPLIES[self.replies[row]], self._texts[row]
        if not (self._concluded[row] and self.settings.think):
            return reply
        if self.settings.latent_reasoning:
            text = self._notation.spell(self._steps[row], self._latents[row])
        names = notation.names_of(self.scenes[row].objects, self._traits)
        return f"{self._notation.as_words(text, names)}. {reply}".strip()


def _is_news(before: Array, now: Array) -> bool:
    return before.shape != now.shape or bool(np.abs(before - now).max() >= _NEWS)
