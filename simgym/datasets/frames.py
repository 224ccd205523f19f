"""Recorded steps, as a trainer wants them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from simgym.lerobot.names import ACTION, LABEL, OBSERVATION, part_of
from simgym.utils.arrays import Array


@dataclass(frozen=True)
class Frames:
    """Whole episodes, one after another. Every array has a row for each step."""

    columns: dict[str, Array]
    """By their names in the dataset."""
    instruction: Array
    """As text."""

    def __len__(self) -> int:
        return len(self.instruction)

    @property
    def observation(self) -> dict[str, Array]:
        """By the names of an env's observation, so `observation.state` is `proprio`."""
        return {part_of(k): v for k, v in self.columns.items() if k.startswith(OBSERVATION)}

    @property
    def action(self) -> Array:
        """What the robot was sent, with any noise."""
        return self.columns[ACTION]

    @property
    def labels(self) -> dict[str, Array]:
        """As an env's `labels()`. "action" is the expert's, or failing that the recorded one."""
        found = {k.removeprefix(LABEL): v for k, v in self.columns.items() if k.startswith(LABEL)}
        return {"action": self.action} | found

    def window(self, rows: ArrayLike, steps: int) -> tuple[Array, Array]:
        """Return the indices [rows, steps] from each of `rows` on, for chunks of actions, and a
        mask of those inside the episode. The others repeat its last."""
        starts = np.flatnonzero(self.columns["frame_index"] == 0)
        ends = np.append(starts[1:], len(self))[np.searchsorted(starts, rows, "right") - 1]
        wanted = np.asarray(rows)[:, None] + np.arange(steps)
        return np.minimum(wanted, ends[:, None] - 1), wanted < ends[:, None]
