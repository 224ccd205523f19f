"""What makes a plan when the controller asks for one. Nothing here imports torch."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np

from simgym.policies.base import RunStage
from simgym.policies.speculation import TokenReader, staged_reader, write
from simgym.utils.arrays import Array, Columns
from simgym.utils.text import check_tokens

from .plan import END, START, Sizes
from .settings import ThinkActSettings

Timer = Callable[[str], AbstractContextManager[None]]


class Thinker:
    """Plans from the tokens of an instruction in the grammar, for a batch of `batch` envs."""

    part = "instruction"
    """The part of the observation that holds the order."""

    def __init__(
        self,
        run: RunStage,
        stage: Timer,
        sizes: Sizes,
        label_spec: Mapping[str, Any],
        settings: ThinkActSettings,
        batch: int,
    ) -> None:
        self._run, self._stage, self.sizes, self.settings = run, stage, sizes, settings
        self.counts = Counter[str]()
        self.replies = np.zeros(batch, np.int64)
        """For each env, why its order is declined, or 0."""
        self._texts: list[list[int]] = [[] for _ in range(batch)]
        self._latents: list[Array] = [np.zeros(0)] * batch
        self._start(label_spec, batch)

    def _start(self, label_spec: Mapping[str, Any], batch: int) -> None:
        """Set up whatever else it keeps for each env."""

    @property
    def is_rare(self) -> bool:
        """Whether its plans are kept from one chunk to the next."""
        return self.settings.think

    def check(self, orders: Array) -> None:
        """Refuse values of `part` that it cannot read."""
        check_tokens(orders, self.sizes.words)

    def note_holding(self, rows: Array) -> None:
        """Learn that the grippers of `rows` hold something."""

    def think(self, seen: Columns) -> tuple[Array, Array]:
        """Return plans and the confidence in them. Beside the observation, `seen` has each env's
        "row", the wrist's "view", whether its order "is_new", and the "clock"."""
        words = 2 + np.flatnonzero(seen["instruction"].any(0)).max(initial=0)
        inputs = seen["image"], seen["view"], seen["proprio"], seen["instruction"][:, :words]
        if not self.settings.think:
            with self._stage("guess"):
                return self._run("guess", *inputs)[0], np.zeros(len(seen["row"]))
        with self._stage("read"):
            memory, prior, points = self._run("read", *inputs)
        with self._stage("reason"):
            thought = self._reason(seen["row"], memory, prior)
        with self._stage("plan"):
            plans, confidence = self._run("plan", thought, memory, prior, points, seen["proprio"])
        return plans, confidence

    def _reason(self, rows: Array, memory: Array, prior: Array) -> Array:
        if not self.settings.latent_reasoning:
            each = zip(rows, memory, prior, strict=True)
            return np.stack([self._write_about(*one) for one in each])
        latents = self._run("ponder", memory, prior)[0] * (not self.settings.zero_latents)
        for row, own in zip(rows, latents, strict=True):
            self._latents[row] = own
        self.counts["reasoning_steps"] += len(rows) * latents.shape[1]
        return np.ascontiguousarray(latents[:, -1])

    def _write_about(self, row: int, memory: Array, prior: Array) -> Array:
        reader = partial(staged_reader, self._run, memory=memory, prior=prior)
        return self._write(row, reader, self.sizes.reasoning)

    def _write(self, row: int, reader: Callable[[str], TokenReader], limit: int) -> Array:
        """Write one env's text, and return the decoder's last state. `reader` takes the prefix of
        a decoder's stages."""
        how = self.settings.speculative_decoding
        main, drafter = reader(""), reader("draft_") if how.enabled else None
        text = write(main, START, END, limit, drafter, how.draft_tokens, how.fallback_threshold)
        self._texts[row] = text.tokens
        self.counts.update(
            reasoning_steps=len(text.tokens),
            drafted_tokens=text.drafted,
            accepted_tokens=text.accepted,
        )
        return text.state

    def verbalise(self, row: int) -> str:
        """Return the reasoning behind an env's plan."""
        if not self.settings.think:
            return ""
        if self.settings.latent_reasoning:
            latents, counts = self._latents[row], self.counts.copy()
            self._write_about(row, latents, np.zeros(len(latents), np.float32))
            self.counts = counts
        return " ".join(self.sizes.reasoning_words[t] for t in self._texts[row] if t != END)
