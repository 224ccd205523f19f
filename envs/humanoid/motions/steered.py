"""Clips of a robot that is steered by velocities, as the controller would make them."""

from collections.abc import Sequence

import numpy as np

from simgym.utils.arrays import Array

from ..model.robot import Robot
from ..onboard.gait import Gait
from .clip import FPS, Clip
from .generated import generate
from .strides import describe_gait

STEADY_SECONDS, CHANGING_SECONDS, CHANGING_RUNS = 10, 20, 20
_HOLD_SECONDS, _ZERO_SHARE = (1.0, 4.0), 0.3
"""How long a random velocity holds, and how often each of its three parts is 0."""


def steered_clips(robot: Robot, velocities: Sequence[Sequence[float]]) -> list[Clip]:
    """Make a clip for each of `velocities`, or with none, runs of random ones that change. Those
    are the same at every call."""
    stance = generate("stand", robot).qpos[0]
    gait = Gait(describe_gait(robot), stance)
    scripts = {
        "{:g},{:g},{:g}".format(*one): np.tile(one, (STEADY_SECONDS * FPS, 1))
        for one in np.clip(np.reshape(velocities, (-1, 3)), gait.slowest, gait.fastest)
    } or {f"changing-{n + 1}": changing_velocities(gait, n) for n in range(CHANGING_RUNS)}
    clips = []
    for name, script in scripts.items():
        gait.halt()
        qpos = [stance]
        for wanted in script:
            qpos.append(gait.step(qpos[-1], wanted) if gait.is_moving or wanted.any() else qpos[-1])
        clips.append(Clip(name, np.array(qpos)))
    return clips


def changing_velocities(gait: Gait, seed: int, seconds: int = CHANGING_SECONDS) -> Array:
    """Return a velocity for each frame [frames, 3], from the gait's whole range."""
    random = np.random.default_rng(seed)
    values = random.uniform(gait.slowest, gait.fastest, (seconds, 3))
    values *= random.random(values.shape) > _ZERO_SHARE
    frames = (FPS * random.uniform(*_HOLD_SECONDS, seconds)).astype(int)
    return values.repeat(frames, axis=0)[: seconds * FPS]
