"""Checking a snapshot of an env against the live arrays that it is to fill."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

VERSION = 2
"""Version 1 has no number. It lacks the arrays under `timing/` and the disturbances' streams, and
its delays are whole steps."""


def restorable(
    live: Mapping[str, Array],
    state: Mapping[str, Any],
    renewed: Collection[str],
    optional: Collection[str],
) -> dict[str, Array]:
    """Return those of the `live` arrays that `state` fills. One of version 1 leaves out the
    `renewed`, and any may lack the `optional`."""
    if "version" not in state:
        live = {k: v for k, v in live.items() if not (k in renewed or k.startswith("timing/"))}
    elif state["version"] != VERSION:
        raise UserError(f"Snapshot version {state['version']} is unknown. Upgrade simgym.")
    for name, array in live.items():
        stored = state["arrays"].get(name, array if name in optional else None)
        if (shape := np.shape(stored)) != array.shape:
            raise UserError(
                f"The snapshot is of an env with other settings: its {name} has shape "
                f"{shape}, not {array.shape}."
            )
    return dict(live)
