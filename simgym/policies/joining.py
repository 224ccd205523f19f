"""How a chunk that comes late takes over from the actions that were taken meanwhile."""

import numpy as np

from simgym.utils.arrays import Array

_LATENESS = 0.03
"""The cost of falling a step behind the chunk's own clock, against a squared gap in actions."""


def join(taken: Array, chunk: Array, moves: int, blend_steps: int) -> Array:
    """Align a late `chunk` [horizon, action] with the actions `taken` [steps, action], which were
    executed during inference. Return the actions that are still to execute.

    An action's first `moves` values are displacements, and the others are set points. The chunk is
    entered where its path is nearest to where the robot has got, and no later than the clock says.
    A set point that the robot has not had, such as closing a gripper, is not skipped lightly. The
    gap that remains is closed over `blend_steps`, or more if the actions are at their limits.
    """
    steps = min(len(taken), len(chunk) - 1)
    path, recent = _sums(chunk[:steps]), _sums(taken[::-1][:steps])
    gaps = path[:, :moves] - taken[:, :moves].sum(0)
    skipped = np.abs(path - recent)[:, moves:].sum(1)
    entry = int((np.square(gaps).sum(1) + skipped - _LATENESS * np.arange(steps + 1)).argmin())
    rest, gap = chunk[entry:].copy(), gaps[entry]
    for step, move in enumerate(rest[:, :moves] if blend_steps else ()):
        change = (move + gap / max(blend_steps - step, 1)).clip(-1, 1) - move
        move += change
        gap = gap - change
    return rest


def _sums(actions: Array) -> Array:
    """Return the sums of none of `actions`, of the first, of the first two, and so on."""
    return np.vstack([np.zeros(actions.shape[1]), actions.cumsum(0)])
