"""A checkpoint of `lerobot-train`'s ACT as a policy for `simgym eval`, in LeRobot's environment."""

from typing import Any

import numpy as np
import torch
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.policies.factory import make_pre_post_processors

from simgym.lerobot.names import IMAGES, STATE
from simgym.policies.base import ChunkedPolicy
from simgym.utils.arrays import Array


class Act(ChunkedPolicy):
    """It reads the parts `proprio` and `image`."""

    def __init__(self, observation_space: Any, action_space: Any, folder: str) -> None:
        self._model = ACTPolicy.from_pretrained(folder)
        self._before, self._after = make_pre_post_processors(self._model.config, folder)
        self.execute, self._size = self._model.config.n_action_steps, action_space.shape[0]

    def decide_for(self, asking: Array, obs: Any, time: Array) -> Array:
        chunks = np.zeros((len(asking), self._model.config.chunk_size, self._size), np.float32)
        if asking.any():
            state, image = (torch.from_numpy(obs[name][asking]) for name in ("proprio", "image"))
            batch = self._before({STATE: state, IMAGES + "image": image.permute(0, 3, 1, 2) / 255})
            chunks[asking] = self._after(self._model.predict_action_chunk(batch))
        return chunks
