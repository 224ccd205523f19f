"""Gymnasium spaces: their parts, their batches, and their JSON.

The parts of an observation of any nesting are a flat dict of arrays, named by their dotted paths.
The JSON says what a checkpoint was trained on.
"""

import copy
import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from pydantic import AfterValidator

from simgym.errors import UserError

Space = spaces.Space[Any]
MAX_VALUES = 2**27
TEXT = "text"
"""The part that holds an instruction as it was typed, in UTF-8 bytes and then zeros."""

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def holds_text(name: str, part: Any) -> bool:
    """Return whether a part, or its space, is `TEXT`. A user's part of that name may be none."""
    return name == TEXT and part.dtype == np.uint8


def batch_of(space: Space, count: int) -> Space:
    """Batch a space as `batch_space` does, but with bounds that are read-only views of one row's.

    Copied bounds would take four times the memory of a batch of images.
    """
    if isinstance(space, spaces.Dict):
        parts = [(key, batch_of(part, count)) for key, part in space.items()]
        ordered = dict(parts) if getattr(space, "sort_keys", True) else parts
        return spaces.Dict(ordered, seed=copy.deepcopy(space.np_random))
    if not isinstance(space, spaces.Box) or len(space.shape) < 2:
        return batch_space(space, count)
    batch = copy.deepcopy(space)
    batch._shape = (count, *space.shape)
    for name in ("low", "high", "bounded_below", "bounded_above"):
        setattr(batch, name, np.broadcast_to(getattr(batch, name), batch.shape))
    return batch


def space_to_json(space: Space) -> dict[str, Any]:
    """Describe a space of arrays, or a Dict of them, in JSON values."""
    if isinstance(space, spaces.Dict):
        return {"parts": {key: space_to_json(part) for key, part in space.items()}}
    if isinstance(space, spaces.Discrete):
        return {"choices": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        return {"choices": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, spaces.MultiBinary):
        return {"bits": np.asarray(space.n).tolist()}
    if not isinstance(space, spaces.Box):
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
        return spaces.Dict([(key, space_from_json(part)) for key, part in parts])
    if "bits" in description:
        return spaces.MultiBinary(description["bits"])
    if (choices := description.get("choices")) is not None:
        kind = spaces.Discrete if isinstance(choices, int) else spaces.MultiDiscrete
        return kind(choices, start=description["start"])
    shape, dtype = description["shape"], np.dtype(description["dtype"])
    if not 0 <= math.prod(map(int, shape)) <= MAX_VALUES:
        raise ValueError(f"a space may have {MAX_VALUES:,} values")
    bounds = (np.array(description[end], float).astype(dtype) for end in ("low", "high"))
    low, high = (np.full(math.prod(shape), bound).reshape(shape) for bound in bounds)
    return spaces.Box(low, high, dtype=dtype.type)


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


def input_name(part: str) -> str:
    """Name a network's input for a part of the observation."""
    return part or "observation"


def rest_action(space: Space) -> np.ndarray[Any, Any]:
    """Return the action nearest to zero, which holds until an episode's first one arrives."""
    if isinstance(space, spaces.Box):
        return np.asarray(np.zeros(space.shape).clip(space.low, space.high))
    return np.asarray(getattr(space, "start", 0))


def action_type(space: Space) -> type:
    """Return what actions are held as while they are disturbed, so that no precision is lost."""
    return np.int64 if np.issubdtype(space.dtype, np.integer) else np.float64


def as_parts(observation: Any) -> Mapping[str, Any]:
    """Return an observation, or its space, by part. One that is no dict is the part ""."""
    return observation if isinstance(observation, Mapping) else {"": observation}


def _branches(space: Space, path: str) -> Iterator[tuple[Any, Space, str]]:
    """The key, the space and the path of each member of a Dict or a Tuple."""
    members = space.items() if isinstance(space, spaces.Dict) else enumerate(space)  # type: ignore[arg-type]
    return ((key, part, f"{path}.{key}" if path else str(key)) for key, part in members)


def split(space: Space, value: Any, path: str = "") -> dict[str, Any]:
    """Return the arrays in `value`, which may be `space` itself. Text and graphs are left out."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts: dict[str, Any] = {}
        for key, part, name in _branches(space, path):
            parts |= split(part, value[key], name)
        return parts
    return {path: value} if isinstance(space, ARRAY_SPACES) else {}


def join(space: Space, value: Any, parts: Mapping[str, Any], path: str = "") -> Any:
    """Return `value` with `parts` in place of its own."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return parts.get(path, value)
    members = {
        key: join(part, value[key], parts, name) for key, part, name in _branches(space, path)
    }
    return members if isinstance(space, spaces.Dict) else tuple(members.values())


def is_image(part: Space) -> bool:
    """Return whether a part of an observation is a picture [height, width, channels] of bytes."""
    shape = part.shape or ()
    return part.dtype == "uint8" and len(shape) == 3 and min(shape[:2]) >= 8 and shape[2] <= 4
