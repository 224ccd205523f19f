"""What a robot remembers of the objects since its order. Nothing here imports torch.

An order is about the scene as it was when it was given. "The one left of the ball" stays the same
object after the ball has gone into its bin, or while the arm hides it.
"""

import numpy as np

from simgym.utils.arrays import Array

from .notation import PLACE, PRESENT, SIZE, SLOTS, TRAITS, Conclusion

_SAME_SPOT, _MOVED = 0.024, 0.05
"""In metres, within which two sightings are of one object, and beyond which it has moved."""
_SAME_OBJECT = 1.75
"""The highest cost of a match. To have moved costs 1, and so does another colour."""
_TAKEN, _CHOSEN = 0.5, 0.5
"""The cost of meeting an object on the table again, and the gain if the hand has the chosen one."""
_SURENESS, _FADING, _HAND_WEIGHT = 8, 0.9, 2.0
"""A sighting weighs as its sureness to that power, and older ones fade by that share at each."""


class SceneMemory:
    """Each object keeps the place and the bin in which it was first seen. Its other traits are the
    mean of its sightings. Places are on the belt, if there is one."""

    def __init__(self, values: int, bins: int) -> None:
        self.objects: Array = np.zeros((0, values), np.float32)
        self.places: Array = np.zeros((0, 2))
        """Where each was last seen."""
        self.tokens: Array = np.zeros(0, np.int64)
        """The sighting of each on the table in the last look, or -1."""
        self._weights: Array = np.zeros(0)
        self._taken: Array = np.zeros(0, bool)
        self._bins, self._chosen, self._held = bins, -1, -1

    def look(self, sightings: Array, hand: Array | None) -> None:
        """Take in `sightings` [tokens, values], with the surest first, and what is held."""
        if hand is not None and len(self.objects):
            is_chosen = np.arange(len(self.objects)) == self._chosen
            costs = self._costs(hand[None], moved=0.3)[0] - (_CHOSEN + _TAKEN) * is_chosen
            self._held = int(np.where(self._in_bins(), np.inf, costs).argmin())
            self._refine(self._held, -1, hand, _HAND_WEIGHT)
        else:
            self._held = -1
        tokens = _distinct(sightings)
        if len(self.objects):  # what goes into a bin later is none of the order's business
            tokens = [token for token in tokens if sightings[token, -self._bins :].sum() < 0.5]
        if hand is not None:
            tokens = [t for t in tokens if _apart(sightings[t, PLACE], hand[PLACE]) > _SAME_SPOT]
        self.tokens[:] = -1
        costs = self._costs(sightings[tokens])
        costs[:, self._in_bins()] = np.inf
        costs[:, np.arange(len(self.objects)) == self._held] = np.inf
        while costs.size and costs.min() < _SAME_OBJECT:
            row, slot = np.unravel_index(costs.argmin(), costs.shape)
            self._refine(int(slot), tokens[row], sightings[tokens[row]])
            costs[row], costs[:, slot] = np.inf, np.inf
        if hand is not None and self._held >= 0:
            return  # what is lifted can look like a newcomer on the table behind it
        if hand is not None:
            self._held = self._add(-1, hand)
        for token in (token for token in tokens if token not in self.tokens):
            self._add(token, sightings[token])

    def note_grasp(self) -> None:
        """The object that was last chosen has left the table, until it is seen there again."""
        if self._chosen >= 0:
            self._taken[self._chosen] = True

    def choose(self, conclusion: Conclusion, tool: Array) -> tuple[int, bool]:
        """Return the object to deal with or -1, and whether it is held. If not, it
        is the nearest to `tool` [2] whose turn it is."""
        if self._held >= 0:
            self._chosen = self._held
            return self._chosen, True
        waiting = (conclusion.goals > 0) & ~self._taken
        due = waiting & (conclusion.turns == conclusion.turns.min(where=waiting, initial=SLOTS))
        gaps = np.where(due & (self.tokens >= 0), _apart(self.places, tool), np.inf)
        self._chosen = int(gaps.argmin()) if np.isfinite(gaps).any() else -1
        return self._chosen, False

    def _in_bins(self) -> Array:
        inside: Array = self.objects[:, -self._bins :].sum(1) > 0.5
        return inside

    def sureness(self, sighting: Array) -> float:
        """Return the weight of a sighting, which is 1 if its colour and shape are certain."""
        return float(np.square(sighting[TRAITS.start : -self._bins]).sum() / 2) ** _SURENESS + 1e-6

    def _costs(self, sightings: Array, moved: float = 1.0) -> Array:
        """Return how unlike each sighting is to each object. `moved` is the cost of that."""
        kinds = slice(TRAITS.start, -self._bins)
        unlike = np.abs(sightings[:, None, kinds] - self.objects[:, kinds]).sum(2) * 0.35
        sizes = np.abs(sightings[:, None, SIZE] - self.objects[:, SIZE])
        gaps = _apart(sightings[:, None, PLACE], self.places)
        costs: Array = unlike + 0.5 * sizes + moved * np.minimum(gaps / _MOVED, 1) + 0.3 * gaps
        return costs + _TAKEN * self._taken

    def _refine(self, slot: int, token: int, sighting: Array, weight: float = 1.0) -> None:
        weight *= self.sureness(sighting)
        self._weights[slot] = _FADING * self._weights[slot] + weight
        traits, share = slice(SIZE, -self._bins), weight / self._weights[slot]
        self.objects[slot, traits] += share * (sighting[traits] - self.objects[slot, traits])
        self.places[slot], self.tokens[slot], self._taken[slot] = sighting[PLACE], token, token < 0

    def _add(self, token: int, sighting: Array) -> int:
        if len(self.objects) == SLOTS:
            return -1
        self.objects, self.places = (
            np.vstack([self.objects, sighting]),
            np.vstack([self.places, sighting[PLACE]]),
        )
        self.objects[-1, PRESENT] = 1
        self.tokens = np.append(self.tokens, token if sighting[-self._bins :].sum() < 0.5 else -1)
        self._weights, self._taken = (
            np.append(self._weights, self.sureness(sighting)),
            np.append(self._taken, False),
        )
        return len(self.objects) - 1


def _apart(one: Array, other: Array) -> Array:
    gaps: Array = np.hypot(*np.moveaxis(one - other, -1, 0))
    return gaps


def _distinct(sightings: Array) -> list[int]:
    """Return the tokens that show an object, with one for each spot."""
    likely = np.flatnonzero(sightings[:, PRESENT] > 0.5)
    places = sightings[likely, PLACE]
    kept: list[int] = []
    for number, is_near in enumerate(_apart(places[:, None], places) < _SAME_SPOT):
        kept += [number] * (not is_near[kept].any())
    return [int(likely[number]) for number in kept]
