"""Gymnasium spaces as JSON, so that a checkpoint can say what it was trained on."""

from typing import Any

import gymnasium as gym
import numpy as np

from simgym.errors import UserError

Space = gym.Space[Any]


def space_to_json(space: Space) -> dict[str, Any]:
    if isinstance(space, gym.spaces.Dict):
        return {"parts": {key: space_to_json(part) for key, part in space.items()}}
    if not isinstance(space, gym.spaces.Box):
        raise UserError(f"Only Box spaces and Dicts of them are supported, not {space}.")
    bounds = {"low": _bound(space.low), "high": _bound(space.high)}
    return {"shape": list(space.shape), "dtype": str(space.dtype), **bounds}


def _bound(values: np.ndarray[Any, Any]) -> list[str]:
    """As text, since JSON has no infinity. One value stands for all if they are equal."""
    distinct = np.unique(values)
    return [str(value) for value in (distinct if len(distinct) == 1 else values.ravel()).tolist()]


def space_from_json(description: dict[str, Any]) -> Space:
    if "parts" in description:
        parts = description["parts"].items()
        return gym.spaces.Dict([(key, space_from_json(part)) for key, part in parts])
    shape, dtype = description["shape"], np.dtype(description["dtype"])
    low, high = (
        np.resize(np.array(description[end], float), shape).astype(dtype) for end in ("low", "high")
    )
    return gym.spaces.Box(low, high, dtype=dtype.type)


def shapes(space: Space) -> dict[str, tuple[int, ...] | None]:
    """The shape of each part of a Dict. Any other space is one part, named ""."""
    parts = space.items() if isinstance(space, gym.spaces.Dict) else [("", space)]
    return {key: part.shape for key, part in parts}


def require_same_shapes(kind: str, trained: Space, given: Space) -> None:
    """Refuse a `given` space that lacks a part of the `trained` one, or has it in another shape."""
    offered = shapes(given)
    for key, shape in shapes(trained).items():
        if offered.get(key) != shape:
            part = f"{kind} {key!r}" if key else kind
            raise UserError(
                f"The policy was trained with {part} of shape {shape}, but the env has "
                f"{offered.get(key, 'none')}. Make the env with the policy's `env_kwargs`."
            )
