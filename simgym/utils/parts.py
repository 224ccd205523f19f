"""Observations of any nesting as flat dicts of arrays, named by their dotted paths."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def action_type(space: spaces.Space[Any]) -> type:
    """Return what actions are held as while they are disturbed, so that no precision is lost."""
    return np.int64 if np.issubdtype(space.dtype, np.integer) else np.float64


def as_parts(observation: Any) -> Mapping[str, Any]:
    """Return an observation, or its space, by part. One that is no dict is the part ""."""
    return observation if isinstance(observation, Mapping) else {"": observation}


def _branches(space: spaces.Space[Any], path: str) -> Iterator[tuple[Any, spaces.Space[Any], str]]:
    """The key, the space and the path of each member of a Dict or a Tuple."""
    members = space.items() if isinstance(space, spaces.Dict) else enumerate(space)  # type: ignore[arg-type]
    return ((key, part, f"{path}.{key}" if path else str(key)) for key, part in members)


def split(space: spaces.Space[Any], value: Any, path: str = "") -> dict[str, Any]:
    """Return the arrays in `value`, which may be `space` itself. Text and graphs are left out."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts: dict[str, Any] = {}
        for key, part, name in _branches(space, path):
            parts |= split(part, value[key], name)
        return parts
    return {path: value} if isinstance(space, ARRAY_SPACES) else {}


def join(space: spaces.Space[Any], value: Any, parts: Mapping[str, Any], path: str = "") -> Any:
    """Return `value` with `parts` in place of its own."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return parts.get(path, value)
    members = {
        key: join(part, value[key], parts, name) for key, part, name in _branches(space, path)
    }
    return members if isinstance(space, spaces.Dict) else tuple(members.values())
