"""Gymnasium spaces: their batches, and their JSON, which says what a checkpoint was trained on."""

import copy
import math
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space
from pydantic import AfterValidator

from simgym.errors import UserError
from simgym.utils.parts import as_parts

Space = gym.Space[Any]
MAX_VALUES = 2**27


def batch_of(space: Space, count: int) -> Space:
    """Batch a space as `batch_space` does, but with bounds that are read-only views of one row's.

    Copied bounds would take four times the memory of a batch of images.
    """
    if isinstance(space, gym.spaces.Dict):
        parts = [(key, batch_of(part, count)) for key, part in space.items()]
        ordered = dict(parts) if getattr(space, "sort_keys", True) else parts
        return gym.spaces.Dict(ordered, seed=copy.deepcopy(space.np_random))
    if not isinstance(space, gym.spaces.Box) or len(space.shape) < 2:
        return batch_space(space, count)
    batch = copy.deepcopy(space)
    batch._shape = (count, *space.shape)
    for name in ("low", "high", "bounded_below", "bounded_above"):
        setattr(batch, name, np.broadcast_to(getattr(batch, name), batch.shape))
    return batch


def space_to_json(space: Space) -> dict[str, Any]:
    """Describe a space of arrays, or a Dict of them, in JSON values."""
    if isinstance(space, gym.spaces.Dict):
        return {"parts": {key: space_to_json(part) for key, part in space.items()}}
    if isinstance(space, gym.spaces.Discrete):
        return {"choices": int(space.n), "start": int(space.start)}
    if isinstance(space, gym.spaces.MultiDiscrete):
        return {"choices": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, gym.spaces.MultiBinary):
        return {"bits": np.asarray(space.n).tolist()}
    if not isinstance(space, gym.spaces.Box):
        raise UserError(f"Only spaces of arrays, and Dicts of them, are supported, not {space}.")
    bounds = {"low": _bound(space.low), "high": _bound(space.high)}
    return {"shape": list(space.shape), "dtype": str(space.dtype), **bounds}


def _bound(values: np.ndarray[Any, Any]) -> list[str]:
    """As text, since JSON has no infinity. One value stands for all if they are equal."""
    distinct = np.unique(values)
    return [str(value) for value in (distinct if len(distinct) == 1 else values.ravel()).tolist()]


def space_from_json(description: dict[str, Any]) -> Space:
    """Rebuild the space that `space_to_json` described."""
    if "parts" in description:
        parts = description["parts"].items()
        return gym.spaces.Dict([(key, space_from_json(part)) for key, part in parts])
    if "bits" in description:
        return gym.spaces.MultiBinary(description["bits"])
    if (choices := description.get("choices")) is not None:
        kind = gym.spaces.Discrete if isinstance(choices, int) else gym.spaces.MultiDiscrete
        return kind(choices, start=description["start"])
    shape, dtype = description["shape"], np.dtype(description["dtype"])
    if not 0 <= math.prod(map(int, shape)) <= MAX_VALUES:
        raise ValueError(f"a space may have {MAX_VALUES:,} values")
    bounds = (np.array(description[end], float).astype(dtype) for end in ("low", "high"))
    low, high = (np.full(math.prod(shape), bound).reshape(shape) for bound in bounds)
    return gym.spaces.Box(low, high, dtype=dtype.type)


def _readable(description: dict[str, Any]) -> dict[str, Any]:
    try:
        space_from_json(description)
    except (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError) as error:
        raise ValueError(f"not the description of a space: {error!r:.100}") from None
    return description


SpaceJson = Annotated[dict[str, Any], AfterValidator(_readable)]
"""A field of a file's content, which `space_from_json` is sure to read."""


def shapes(space: Space) -> dict[str, tuple[int, ...] | None]:
    """Return the shape of each part of a Dict. Any other space is one part, named ""."""
    return {key: part.shape for key, part in as_parts(space).items()}


def rest_action(space: Space) -> np.ndarray[Any, Any]:
    """Return the action nearest to zero, which holds until an episode's first one arrives."""
    if isinstance(space, gym.spaces.Box):
        return np.asarray(np.zeros(space.shape).clip(space.low, space.high))
    return np.asarray(getattr(space, "start", 0))
