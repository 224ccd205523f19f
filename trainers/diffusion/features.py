"""The encoder's features of many frames at once."""

import numpy as np

from simgym.dagger import Record
from simgym.devices import in_shards
from simgym.policies.planner.model import PlannerPolicy
from simgym.utils.arrays import Array

_CHUNK = 32
"""Frames whose feature maps stay in the CPU's cache."""


def encode(model: PlannerPolicy, frames: Record, threads: int) -> Array:
    def work(rows: Array) -> Array:
        parts = [frames[name][rows[0] : rows[-1] + 1] for name in model.parts]
        chunks = ([part[n : n + _CHUNK] for part in parts] for n in range(0, len(rows), _CHUNK))
        return np.concatenate([model.run_stage("encode", *chunk)[0] for chunk in chunks])

    return np.concatenate(in_shards(work, len(frames["ego"]), threads))
