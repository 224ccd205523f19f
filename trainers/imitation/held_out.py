"""Episodes that training leaves out, and how near a policy's chunks come to theirs."""

from pathlib import Path

import numpy as np

from simgym.devices import torch_threads
from simgym.output.plots import figure_for
from simgym.policies.base import Policy
from simgym.policies.imitation import Batch
from simgym.utils.arrays import Array

_FRAMES, _BATCH = 1024, 64
_SHOWN_ACTIONS, _SHOWN_STEPS = 16, 400


def choose_held_out(episodes: int, share: float) -> Array:
    """Return the mask of the episodes to leave out. It is the same for every seed, has at least one
    for any share over 0, and leaves at least one to learn from."""
    count = min(max(round(share * episodes), share > 0), episodes - 1)
    return np.asarray(np.random.default_rng(0).permutation(episodes) < count)


class HeldOut:
    """The `rows` of `frames`, which are whole episodes."""

    def __init__(self, frames: Batch[Array], rows: Array) -> None:
        self._frames, self._rows = frames, rows

    def _predict(self, policy: Policy, rows: Array, length: int) -> Array:
        """Each frame is met as an episode's first, so the policy remembers nothing."""
        chunks = []
        for some in np.array_split(rows, -(-len(rows) // _BATCH)):
            obs = {name: part[some] for name, part in self._frames.obs.items()}
            policy.reset(np.ones(len(some), bool))
            with torch_threads(1):
                chunks.append(policy.decide(obs.get("", obs), np.zeros(len(some)))[:, :length])
        return np.concatenate(chunks)

    def errors(self, policy: Policy) -> dict[str, float]:
        """Return the chunks' mean absolute error in the actions' units, and that of holding the
        action of the step before."""
        frames, rows = self._frames, self._rows[:: -(-len(self._rows) // _FRAMES)]
        predicted = self._predict(policy, rows, frames.action.shape[1])
        wanted, valid = (one[rows, : predicted.shape[1]] for one in (frames.action, frames.valid))
        still = frames.labels["action"][rows - (frames.labels["age"][rows] > 0), None]
        guesses = {"action_error": predicted, "hold_still_error": still}
        return {name: float(np.abs(one - wanted)[valid].mean()) for name, one in guesses.items()}

    def draw(self, policy: Policy, path: Path, seconds: float) -> None:
        """Plot the chunks that it predicts through the longest episode, over the recorded actions.
        A step lasts `seconds`."""
        frames, ages = self._frames, self._frames.labels["age"][self._rows]
        rows = (self._rows[ages.argmax()] + np.arange(-ages.max(), 1))[:_SHOWN_STEPS]
        recorded, horizon = (
            frames.labels["action"][rows].reshape(len(rows), -1),
            frames.action.shape[1],
        )
        starts = range(0, len(rows), horizon)
        chunks = self._predict(policy, rows[starts], horizon)
        count, times = min(recorded.shape[1], _SHOWN_ACTIONS), np.arange(len(rows)) * seconds
        with figure_for([path], 8, 0.8 + 1.1 * count, dpi=100) as figure:
            panels = figure.subplots(count, sharex=True, squeeze=False)[:, 0]
            for column, axes in enumerate(panels):
                axes.plot(times, recorded[:, column], color="0.6", label="Recorded")
                for start, chunk in zip(starts, chunks, strict=True):
                    during = times[start : start + len(chunk)]
                    values = chunk.reshape(len(chunk), -1)[: len(during), column]
                    axes.plot(during, values, "C0.-", markevery=[0], label="Predicted")
                axes.set_ylabel(f"Action {column}")
            panels[-1].set_xlabel("Seconds of a held-out episode")
            figure.legend(
                handles=panels[0].lines[:2], loc="outside upper right", ncols=2, frameon=False
            )
