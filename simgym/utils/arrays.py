"""Type aliases, and helpers for observations and infos that may be nested dicts of arrays."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Observation = dict[str, Array] | Array
Info = dict[str, Any]
Columns = dict[str, Array]
"""Arrays by name, which have the same rows."""

NO_ROWS: Array = np.zeros(0, np.int64)


def take(observation: Any, index: Any) -> Any:
    """Index an array, or every array of a dict. An index of `None` adds a batch axis."""
    if isinstance(observation, Mapping):
        return {key: take(value, index) for key, value in observation.items()}
    return np.asarray(observation)[index]


def add_masks(info: Info, mask: Array) -> None:
    """Add Gymnasium's masks, by which `info["_key"]` says for which envs `info["key"]` holds.

    A mask that is already there is narrowed. The new masks of one dict share one copy of `mask`,
    since a copy for each key would take a fifth of a single env's step.
    """
    new, narrowed = _mask_keys(tuple(info))
    for value in info.values():
        if isinstance(value, dict):
            add_masks(value, mask)
    info.update(dict.fromkeys(new, mask.copy()))
    for key in narrowed:
        info[key] = info[key] & mask


@lru_cache(256)
def _mask_keys(keys: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return the keys of the masks that `keys` lack, and of those that they have."""
    masks = ["_" + key for key in keys if key[0] != "_"]
    return [key for key in masks if key not in keys], [key for key in masks if key in keys]


def overlay(info: Info, news: Info, rows: Array) -> None:
    """Make `news` hold in `info` for the envs of the mask `rows`."""
    for key, value in news.items():
        if isinstance(value, dict):
            overlay(info.setdefault(key, {}), value, rows)
        else:
            chosen = rows.reshape(-1, *[1] * (np.ndim(value) - 1))
            info[key] = np.where(chosen, value, info.get(key, value))
        info["_" + key] = info.get("_" + key, False) | rows


def split_info(info: Mapping[str, Any], num_envs: int) -> list[Info]:
    """Split a batched info into one dict an env, with Python's own numbers and no masks."""
    keys = [key for key in info if key[0] != "_"]
    columns = [
        split_info(info[key], num_envs) if isinstance(info[key], dict) else _rows(info[key])
        for key in keys
    ]
    if not keys:
        return [{} for _ in range(num_envs)]
    return [dict(zip(keys, row, strict=True)) for row in zip(*columns, strict=True)]


def _rows(column: Array) -> list[Any]:
    rows: list[Any] = column.tolist() if column.ndim == 1 else list(column)
    return rows
