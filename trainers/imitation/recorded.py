"""A dataset as the trainer opens it, and in the place of an env."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from simgym.datasets import Dataset
from simgym.datasets.reader import open_store
from simgym.errors import UserError
from simgym.lerobot.names import ACTION, IMAGES, LABEL, OBSERVATION, STATE, part_of
from simgym.utils.arrays import Array
from simgym.utils.text import plain_words

TARGETS = (ACTION, LABEL + ACTION, LABEL + "chunk")
"""The columns that a chunk's actions may come from."""
_LONGEST_VECTOR = 4096
"""A longer column of numbers, such as a depth map, is no part."""


def open_dataset(path: str, rename: Mapping[str, str | None]) -> Dataset:
    """Open it under the user's `rename`. Columns with openpi's names, such as `actions`, `state`
    and `wrist_image`, get LeRobot's."""
    info = open_store(Path(path)).info
    named = info.renamed(rename)
    usual = {"actions": ACTION}
    if not any(name.startswith(OBSERVATION) for name in info.names.values()):
        usual |= {"state": STATE} | {
            k: IMAGES + k for k, v in info.features.items() if v.is_picture
        }
    free = {old: new for old, new in usual.items() if old in named and new not in named.values()}
    return Dataset(path, free | dict(rename))


def part_columns(dataset: Dataset) -> dict[str, str]:
    """Return the column of each part of the observation."""
    return {part_of(name): name for name in dataset.shapes if name.startswith(OBSERVATION)}


class Recorded(gym.vector.VectorEnv[Any, Array, Array]):
    """The spaces and the rate that a dataset was recorded with. It cannot be stepped.

    The actions' bounds are the least and the most that were recorded. If the episodes have
    several instructions, those are the part `instruction`, over their own words.
    """

    def __init__(self, dataset: Dataset) -> None:
        self.num_envs, self.control_dt, self.label_spec = 1, 1 / dataset.fps, dict[str, Any]()
        parts: dict[str, gym.Space[Any]] = {}
        for part, name in part_columns(dataset).items():
            feature, shape = dataset.features[name], dataset.shapes[name]
            if feature.is_picture:
                parts[part] = gym.spaces.Box(0, 255, shape, np.uint8)
            elif feature.is_numeric and math.prod(shape) <= _LONGEST_VECTOR:
                parts[part] = gym.spaces.Box(-np.inf, np.inf, shape, np.float32)
        parts.pop("instruction", None)
        if not parts:
            raise UserError(
                f"{dataset.root} has no column that begins with {OBSERVATION!r}, only "
                f"{', '.join(dataset.shapes):.300}. Give those names with trainer.rename."
            )
        targets = dataset.only(name for name in TARGETS if name in dataset.shapes)
        if ACTION not in targets.shapes:
            raise UserError(f"trainer.rename leaves {dataset.root} no column {ACTION!r}.")
        frames, shape = targets.load(), dataset.shapes[ACTION]
        if len(texts := {tuple(plain_words(text)) for text in set(frames.instruction)}) > 1:
            words, length = ["", *sorted(set().union(*texts))], max(map(len, texts))
            parts["instruction"] = gym.spaces.Box(0, len(words) - 1, (length,), np.int64)
            self.label_spec["instruction"] = {"shape": [length], "vocabulary": words}
        columns = (
            one for one in frames.columns.values() if one.shape[one.ndim - len(shape) :] == shape
        )
        actions = np.concatenate([one.reshape(-1, *shape) for one in columns], dtype=np.float32)
        if not len(actions := actions[np.isfinite(actions).reshape(len(actions), -1).all(1)]):
            raise UserError(f"{dataset.root}: there is no action to learn from.")
        self.single_observation_space = gym.spaces.Dict(list(parts.items()))
        self.single_action_space = gym.spaces.Box(actions.min(0), actions.max(0))
