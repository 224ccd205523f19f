"""What the chunked trainer asks of each kind of policy, and the plainest answer to it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from simgym.dagger import Record
from simgym.output.tensorboard import Board
from simgym.policies.base import Policy
from simgym.policies.visuomotor import VisuomotorPolicy
from simgym.trainers.tensors import on_device
from simgym.utils.arrays import Array
from simgym.utils.spaces import shapes

from .measures import Losses, distance


class Lesson:
    """Cloning from actions alone, for the visuomotor policy."""

    labels: tuple[str, ...] = ()
    """What else than "chunk" is learned from, where there is any."""
    glances = False
    """Whether the first frames of further episodes are worth their cost."""

    def __init__(self, model: Any) -> None:
        self.model = model
        space = model.observation_space
        self.parts: Mapping[str, Any] = {
            name: (space[name] if name else space).dtype for name in shapes(space)
        }
        """The type of each part of the observation that is read."""

    @property
    def horizon(self) -> int:
        return int(self.model.settings.horizon)

    def policy(self) -> Policy:
        """The model as it is now, with no memory."""
        model: VisuomotorPolicy = self.model
        return model

    def normalise(self, frames: Record, rows: Array) -> None:
        """Set the inputs' statistics from the first round."""
        if self.model.vectors:
            parts = self.tensors({name: frames[name][rows] for name in self.model.vectors})
            self.model.normaliser.update(self.model.vector(parts))

    def batches(self, frames: Record, rows: Array, count: int) -> Iterator[dict[str, Tensor]]:
        """Every row once."""
        for some in np.array_split(rows[torch.randperm(len(rows)).numpy()], count):
            yield self.tensors({name: frames[name][some] for name in (*self.parts, "chunk")})

    def tensors(self, batch: Record) -> dict[str, Tensor]:
        return on_device(batch, self.model.device)

    def losses(self, batch: dict[str, Tensor], number: int) -> tuple[Losses, dict[str, Tensor]]:
        """The losses of a round's batch `number`, and other figures for the logs."""
        model = self.model
        wanted = (batch["chunk"][:, : self.horizon] - model.centre) / model.half_range
        return {"act/chunk": distance(model(batch) - wanted, 0.1).mean()}, {}

    def illustrate(self, frames: Record, rows: Array, board: Board, step: int) -> None:
        """Log whatever shows more than figures do."""
