"""The answer as a row of tokens: where its scaffold and its slots are, and what each admits."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simgym.errors import UserError
from simgym.policies.planner import coordinates
from simgym.utils.arrays import Array

SECTIONS = ("critical_objects", "explanation", "future_meta_behavior", "trajectory")
FLAGS, EXPLANATION, BEHAVIOUR, TRAJECTORY = range(len(SECTIONS))
BEHAVIOURS = ("longitudinal", "lateral")
LABELS = ("critical_objects", "explanation", *BEHAVIOURS, "trajectory")
MASK = 0
HIDDEN = -1e4
"""A logit or an attention bias that rules something out."""
Part = str | tuple[int, int]
"""A token of scaffold, or a slot as its first token and its number of them."""


class Layout:
    """Each section is one block, and begins and ends with scaffold.

    A place admits a run of the vocabulary. What it holds is its `first` token plus its choice.
    """

    def __init__(self, label_spec: Mapping[str, Any]) -> None:
        if missing := [name for name in LABELS if name not in label_spec]:
            raise UserError(
                f"The planner needs a task with the label {missing[0]}, such as simgym/Drive-v0."
            )
        self.flags: list[str] = label_spec["critical_objects"]["names"]
        self.points: int = label_spec["trajectory"]["shape"][0]
        self.behaviours: list[list[str]] = [label_spec[name]["vocabulary"] for name in BEHAVIOURS]
        self.has_route = "route" in label_spec["trajectory"]
        """Whether the planner is given a route. Only then can it learn what each behaviour means,
        and let the trajectory follow from the two that it has written."""
        self.vocabulary = ["<mask>"]
        self._runs: list[tuple[int, int]] = []
        self.blocks: list[range] = []
        self._lay_out(label_spec)
        self.first, self.choices = np.array(self._runs).T
        self.length, self.scaffold = len(self.first), self.choices == 1
        self.sections = np.repeat(np.arange(len(self.blocks)), list(map(len, self.blocks)))
        self.values = np.flatnonzero(~self.scaffold)
        self.values_before = np.searchsorted(self.values, np.arange(self.length + 1))
        self.slots = [self.values[self.sections[self.values] == n] for n in range(len(SECTIONS))]
        self.blank = np.where(self.scaffold, self.first, MASK)
        """The scaffold alone."""
        self.admitted = _bias(np.arange(self.choices.max()) < self.choices[:, None])
        self.causal = _bias(np.tri(self.length, dtype=bool))
        self.blockwise = _bias(self.sections <= self.sections[:, None])

    def _lay_out(self, spec: Mapping[str, Any]) -> None:
        answers, words = self._add(["no", "yes"]), self._add(spec["explanation"]["vocabulary"])
        keys = [f'{json.dumps(name)}: "' for name in self.flags]
        keys = ['{"critical_objects": {' + keys[0], *(f'", {key}' for key in keys[1:])]
        flags: list[Part] = [answers] * (2 * len(keys))
        flags[::2] = keys
        self._block(*flags, '"}, ')
        self._block('"explanation": "', *[words] * spec["explanation"]["shape"][0], '", ')
        along, across = (self._add(spec[name]["vocabulary"]) for name in BEHAVIOURS)
        opening = '"future_meta_behavior": {"longitudinal": "'
        self._block(opening, along, '", "lateral": "', across, '"}, ')
        bins = self._add([f"{value:+.2f}" for value in coordinates.ACCELERATIONS])
        points: list[Part] = [bins, ", ", bins, "], ["] * self.points
        self._block('"trajectory": [[', *points[:-1], "]]}")

    def _add(self, tokens: Sequence[str]) -> tuple[int, int]:
        self.vocabulary += tokens
        return len(self.vocabulary) - len(tokens), len(tokens)

    def _block(self, *parts: Part) -> None:
        self._runs += [self._add([part]) if isinstance(part, str) else part for part in parts]
        self.blocks.append(range(len(self._runs) - len(parts), len(self._runs)))

    def encode(self, labels: Mapping[str, Array], velocity: Array) -> Array:
        """Return the tokens [batch, length] of labels. `velocity` is [batch, 2], in m/s."""
        bins = coordinates.to_bins(labels["trajectory"], velocity)
        values = [np.reshape(labels[name], (len(bins), -1)) for name in LABELS[:-1]]
        tokens = np.tile(self.first, (len(bins), 1))
        tokens[:, self.values] += np.hstack([*values, bins.reshape(len(bins), -1)])
        return tokens

    def chosen(self, tokens: Array, section: int) -> Array:
        """Return which of its tokens each slot of a section holds."""
        slots = self.slots[section]
        return np.asarray(tokens[..., slots] - self.first[slots])

    def waypoints(self, tokens: Array, velocity: Array) -> Array:
        """Return the waypoints [..., points, 2] that `tokens` stand for, in metres."""
        bins = self.chosen(tokens, TRAJECTORY).reshape(*tokens.shape[:-1], -1, 2)
        return coordinates.to_waypoints(bins, velocity)

    def text(self, tokens: Array, waypoints: Array) -> str:
        """Return one answer as JSON. `waypoints` stand in for the bins, and padding is dropped."""
        pieces = [self.vocabulary[token] for token in tokens.tolist()]
        words = self.slots[EXPLANATION].tolist()
        said = " ".join(pieces[place] for place in words if tokens[place] != self.first[place])
        said = json.dumps(said.replace(" ,", ",").replace(" .", "."))[1:-1]
        pieces[words[0] : words[-1] + 1] = [said] + [""] * (len(words) - 1)
        for place, metres in zip(self.slots[TRAJECTORY], waypoints.ravel(), strict=True):
            pieces[place] = f"{metres:.3f}"
        return "".join(pieces)

    def parse(self, tokens: Array, waypoints: Array) -> dict[str, Any]:
        """Return one answer as a dict."""
        answer: dict[str, Any] = json.loads(self.text(tokens, waypoints))
        return answer


def _bias(allowed: Array) -> Array:
    return np.where(allowed, 0, HIDDEN).astype(np.float32)
