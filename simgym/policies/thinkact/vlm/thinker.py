"""Plans from a backbone's reasoning. Nothing here imports torch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simgym.policies.orders.notation import END, REPLIES, SLOTS, START, UNCLEAR, Conclusion
from simgym.policies.orders.pieces import plain
from simgym.policies.speculation import TokenReader, staged_reader, write
from simgym.utils.arrays import Array
from simgym.utils.text import text_of

from ..free_thinker import FreeThinker
from ..plan import FIRST_PATCH
from .prose import MAX_TOKENS, Prose


class BackboneThinker(FreeThinker):
    """Beside each remembered object, it keeps the pixels of its surest sighting."""

    def _start(self, label_spec: Mapping[str, Any], batch: int) -> None:
        super()._start(label_spec, batch)
        self._prose = Prose(self._notation)
        self._images: list[Array] = [np.zeros(0)] * batch
        self._tiles: list[Array] = [np.zeros(0)] * batch
        self._sureness = np.zeros((batch, SLOTS))

    def _parse(self, encoded: Array) -> list[int]:
        """The backbone reads the order anew with each scene, so its bytes are kept."""
        return list(encoded) if plain(text_of(encoded)) else []

    def _note_look(
        self, row: int, image: Array, points: Array, sightings: Array, new: bool
    ) -> None:
        scene, self._images[row] = self.scenes[row], image
        (tiles,) = self._run("cut", image[None], points[None])
        if new:
            self._tiles[row], self._sureness[row] = np.zeros((SLOTS, tiles.shape[2]), np.float32), 0
        for slot in np.flatnonzero(scene.tokens >= 0):
            token = scene.tokens[slot]
            sureness = scene.sureness(sightings[FIRST_PATCH + token])
            if sureness > self._sureness[row, slot]:
                self._tiles[row][slot], self._sureness[row, slot] = tiles[0, token], sureness

    def _reason_over(self, row: int, scene: Array) -> Conclusion:
        settings, order = self.settings, np.array(self._steps[row], np.uint8)
        given = [
            one[None] for one in (self._images[row], self._tiles[row][: len(scene)], scene, order)
        ]
        if settings.latent_reasoning or settings.speculative_decoding.enabled:
            cache, facts, (self._latents[row],) = self._run("ponder", *given)
        else:
            (cache,) = self._run("hear", *given)
        if not settings.latent_reasoning:
            self._write(
                row,
                lambda draft: self._verbaliser(row) if draft else self._writer(cache),
                MAX_TOKENS,
            )
            return self._prose.conclude(self._spelt(self._texts[row]), len(scene))
        self.counts["reasoning_steps"] += settings.latent_steps
        found, is_clear = Conclusion.of(facts[0, :, :-1]), 1 - facts[0, :, -1].mean()
        return found if is_clear >= settings.min_certainty else found._replace(reply=UNCLEAR)

    def _writer(self, cache: Array) -> TokenReader:
        prompt = cache.shape[3]

        def read(tokens: Sequence[int], at: int) -> tuple[Array, Array]:
            nonlocal cache
            known = cache[:, :, :, : prompt + at]
            logits, states, cache = self._run("write", np.array([tokens]), known)
            return logits[0], states[0]

        return read

    def _verbaliser(self, row: int) -> TokenReader:
        memory = self._latents[row]
        return staged_reader(self._run, "draft_", memory, np.zeros(len(memory), np.float32))

    def _spelt(self, tokens: Sequence[int]) -> str:
        return text_of(self._run("spell", np.array([tokens]))[0])

    def verbalise(self, row: int) -> str:
        reply, tokens = REPLIES[self.replies[row]], self._texts[row]
        if not self._concluded[row]:
            return reply
        if self.settings.latent_reasoning:
            tokens = write(self._verbaliser(row), START, END, MAX_TOKENS).tokens
        return f"{self._spelt(tokens)} {reply}".strip()
