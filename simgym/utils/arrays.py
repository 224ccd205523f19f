"""Type aliases, and helpers for observations and infos that may be nested dicts of arrays."""

from collections.abc import Mapping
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

    A mask that is already there is narrowed.
    """
    for key, value in list(info.items()):
        if key[0] != "_":
            own = info.get(name := "_" + key)
            info[name] = mask.copy() if own is None else own & mask
            if isinstance(value, dict):
                add_masks(value, mask)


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
