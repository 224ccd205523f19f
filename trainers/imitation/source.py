"""Where the imitation trainer's frames come from."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simgym.policies.imitation import Batch
from simgym.utils.arrays import Array, Columns

from .held_out import HeldOut


class Source:
    """The trainer sees one round at a time, so a source may hold its frames or stream them."""

    held_out: HeldOut | None = None

    def round(self, expert_share: float) -> tuple[Batch[Array], Array]:
        """Return frames, with each episode's in their order, and the rows to learn from."""
        raise NotImplementedError

    def drain(self) -> dict[str, float]:
        """Return the scalars to log since the last call."""
        return {}

    def get_state(self) -> dict[str, Any]:
        """Return what resuming needs, beside torch's random state, which the run keeps."""
        return {}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Go on from what `get_state` gave."""


def with_chunks(obs: Columns, labels: Columns, live: Array, horizon: int) -> Batch[Array]:
    """Return the frames with their numeric labels and their next `horizon` actions.

    Those are the label "chunk" if it is long enough, and else the label "action" of the following
    frames. A run of frames ends before one whose "age" is 0, or that the mask `live` leaves out.
    """
    labels = {name: column for name, column in labels.items() if column.dtype.kind in "biuf"}
    if "chunk" in labels and labels["chunk"].shape[1] >= horizon:
        return Batch(obs, labels["chunk"][:, :horizon], np.ones((len(live), horizon), bool), labels)
    rows = np.arange(len(live))
    goes_on = np.append(live[1:] & (labels["age"][1:] > 0), False)
    last = np.minimum.accumulate(np.where(goes_on, len(rows), rows)[::-1])[::-1, None]
    ahead = rows[:, None] + np.arange(horizon)
    return Batch(obs, labels["action"][np.minimum(ahead, last)], ahead <= last, labels)
