"""Random changes of a motion's timing, which make rare feats of common ones: a long stand of a
lifted leg, and a leap of a running step."""

import numpy as np
from scipy import constants

from simgym.utils.arrays import Array

from ...model.robot import Robot
from ...onboard.rotations import mix
from ..clip import FPS
from ..library.quality import clearance, floor_work
from ..signals import runs, smooth, speed

_LINGER_SHARE, _LEAP_SHARE = 0.4, 0.4
"""The shares of the motions that get each change, of those that have a moment for it."""
_PLANTED, _LIFTED, _SLOW = 0.012, 0.08, 0.5
"""Heights of a sole in metres, and a speed of the pelvis in m/s, at the G1's size."""
_LINGER_SECONDS, _LINGER_SPREAD = (0.5, 2.5), (4, 12)
"""The time that is added, and the deviation in frames of the bell that spreads it."""
_SHORTEST_FLIGHT, _LONGEST_FLIGHT = 2, 26
"""In frames."""


def pace(qpos: Array, robot: Robot, random: np.random.Generator) -> tuple[Array, Array]:
    """Return poses [frames or more, nq], and for each the frame of `qpos` that it comes from."""
    heights, frames = robot.sole_heights(qpos) / robot.size, np.arange(len(qpos))
    is_upright = ~floor_work(clearance(qpos, robot), robot)
    is_flying = is_upright & (heights.min(axis=1) > _PLANTED)
    flights = [
        run
        for run in runs(is_flying)
        if run.start > 0
        and run.stop < len(qpos)
        and _SHORTEST_FLIGHT <= run.stop - run.start < _LONGEST_FLIGHT
    ]
    is_slow = speed(qpos[:, :3]) < _SLOW * robot.size
    stands = frames[is_upright & ~is_flying & is_slow & (heights.max(axis=1) > _LIFTED)]
    if len(stands) and random.random() < _LINGER_SHARE:
        distances = (frames - random.choice(stands)) / random.uniform(*_LINGER_SPREAD)
        bell = np.exp(-0.5 * distances**2)
        return _slowed(qpos, random.uniform(*_LINGER_SECONDS) * FPS * bell / bell.sum())
    if flights and random.random() < _LEAP_SHARE:
        flight = flights[random.integers(len(flights))]
        return leap(qpos, flight, int(random.integers(flight.stop - flight.start, _LONGEST_FLIGHT)))
    return qpos, frames


def _slowed(qpos: Array, added: Array) -> tuple[Array, Array]:
    """Let the step that follows each frame last `added` [frames] frames longer."""
    clock = np.r_[0, (1 + added[:-1]).cumsum()]
    return poses_at(qpos, np.interp(np.arange(clock[-1] + 1e-6), clock, np.arange(len(qpos))))


def poses_at(qpos: Array, times: Array) -> tuple[Array, Array]:
    """Return the poses at `times`, in frames, and the frame that each lies after."""
    before = times.astype(int).clip(max=len(qpos) - 2)
    return mix(qpos[before], qpos[before + 1], (times - before)[:, None]), before


def leap(qpos: Array, flight: slice, frames: int) -> tuple[Array, Array]:
    """Draw the frames `flight` out to `frames`, at the same speed and as high as that takes."""
    added, old = np.zeros(len(qpos)), flight.stop - flight.start
    added[flight] = frames / old - 1
    leaping, sources = _slowed(qpos, added)
    steps = np.diff(qpos[:, :2], axis=0)[sources[:-1]]
    leaping[1:, :2] = qpos[0, :2] + steps.cumsum(axis=0)
    shares = ((np.arange(len(leaping)) - flight.start) / frames).clip(0, 1)
    rise = constants.g / 2 * (frames**2 - old**2) / FPS**2 * shares * (1 - shares)
    leaping[:, 2] += smooth(rise, 0.02)
    return leaping, sources
