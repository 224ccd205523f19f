"""Plans from a backbone's reasoning. Nothing here imports torch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simgym.policies.orders.notation import END, REPLIES, SLOTS, START, UNCLEAR, Conclusion
from simgym.policies.orders.pieces import plain
from simgym.policies.speculation import TokenReader
from simgym.utils.arrays import Array
from simgym.utils.text import text_of

from ..free_thinker import FreeThinker
from ..plan import FIRST_PATCH
from .phrases import Phrases
from .prose import MAX_TOKENS, Prose


class BackboneThinker(FreeThinker):
    """The backbone says what the objects are and what the order's steps are, in text or in latents.
    The small reasoner then takes those steps.

    Beside each remembered object, it keeps the pixels of its surest sighting.
    """

    def _start(self, label_spec: Mapping[str, Any], batch: int) -> None:
        super()._start(label_spec, batch)
        self._prose = Prose(self._notation, self._traits)
        self._phrases = Phrases(self._notation, label_spec["steps"]["phrase"])
        self._images: list[Array] = [np.zeros(0)] * batch
        self._close_ups: list[Array] = [np.zeros(0)] * batch
        self._sureness = np.zeros((batch, SLOTS))
        self._said = [""] * batch
        """What it wrote, or what its latents say."""

    def _parse(self, encoded: Array) -> list[int]:
        """The backbone reads the order anew with each scene, so its bytes are kept."""
        return list(encoded) if plain(text_of(encoded)) else []

    def _note_look(
        self, row: int, image: Array, points: Array, sightings: Array, new: bool
    ) -> None:
        scene, self._images[row] = self.scenes[row], image
        found = np.hstack([self._run("cut", image[None], points[None])[0][0], points])
        if new:
            self._close_ups[row] = np.zeros((SLOTS, found.shape[1]), np.float32)
            self._sureness[row] = 0
        for slot in np.flatnonzero(scene.tokens >= 0):
            token = scene.tokens[slot]
            sureness = scene.sureness(sightings[FIRST_PATCH + token])
            if sureness > self._sureness[row, slot]:
                self._close_ups[row][slot], self._sureness[row, slot] = found[token], sureness

    def _reason_over(self, row: int, scene: Array) -> Conclusion:
        order = np.array(self._steps[row], np.uint8)
        given = self._images[row], self._close_ups[row][: len(scene)], scene, order
        reason = self._in_latents if self.settings.latent_reasoning else self._in_text
        scene, steps = reason(row, [one[None] for one in given])
        if not self._notation.is_whole(steps):
            nothing = np.zeros(len(scene), np.int64)
            return Conclusion(nothing, nothing, UNCLEAR)
        return Conclusion.of(self._facts(scene, steps)[-1])

    def _pondered(
        self, row: int, given: list[Array]
    ) -> tuple[list[Array], Array, list[int], float]:
        """The prompt, the scene and the steps by the latents, and the probability of the steps."""
        *prompt, (scene,), (odds,) = self._run("ponder", *given)
        steps = self._phrases.read(odds.argmax(2))
        self._said[row] = f"{self._prose.legend(scene)} {self._prose.steps(steps)}"
        return prompt, scene, steps, float(odds.max(2).prod())

    def _in_latents(self, row: int, given: list[Array]) -> tuple[Array, list[int]]:
        _, scene, steps, certainty = self._pondered(row, given)
        self.counts["reasoning_steps"] += self.settings.latent_steps
        return scene, steps * (certainty >= self.settings.min_certainty)

    def _in_text(self, row: int, given: list[Array]) -> tuple[Array, list[int]]:
        if self.settings.speculative_decoding.enabled:
            prompt, scene, *_ = self._pondered(row, given)
        else:
            *prompt, (scene,) = self._run("hear", *given)
        self._write(
            row, lambda draft: self._drafter(row) if draft else self._writer(*prompt), MAX_TOKENS
        )
        self._said[row] = text_of(self._run("spell", np.array([self._texts[row]]))[0])
        return self._prose.read(self._said[row], scene)

    def _writer(self, prompt: Array, order: Array, objects: Array) -> TokenReader:
        """The cache has room for the longest text, so that no token copies it."""
        first, text = prompt.shape[3], list[int]()
        cache = np.empty((*prompt.shape[:3], first + MAX_TOKENS + 1, prompt.shape[4]), np.float32)
        cache[:, :, :, :first] = prompt

        def read(tokens: Sequence[int], at: int) -> tuple[Array, Array]:
            text[at:], new = tokens, slice(first + at, first + at + len(tokens))
            given = np.array([text]), cache[:, :, :, : new.start], order, objects, np.array([first])
            logits, states, cache[:, :, :, new] = self._run("write", *given)
            return logits[0], states[0]

        return read

    def _drafter(self, row: int) -> TokenReader:
        """The draft is what the latents say."""
        (tokens,) = self._run("tokenise", np.frombuffer(self._said[row].encode(), np.uint8).copy())
        draft = np.array([START, *tokens, END])

        def read(tokens: Sequence[int], at: int) -> tuple[Array, Array]:
            following = draft[np.arange(at + 1, at + 1 + len(tokens)).clip(max=len(draft) - 1)]
            return following[:, None] == np.arange(draft.max() + 1), following

        return read

    def verbalise(self, row: int) -> str:
        said = self._said[row] if self._concluded[row] else ""
        return f"{said} {REPLIES[self.replies[row]]}".strip()
