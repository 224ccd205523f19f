"""Values that change over a run, such as learning rates and the expert's share of the envs."""

from typing import NamedTuple

import numpy as np
from torch.optim import Optimizer


class Schedule(NamedTuple):
    """A factor that goes linearly from `first` to 1, holds, and goes linearly to `last`.

    `warm_up`, `decay_from` and `decay_until` are shares of the run, in that order.
    """

    first: float = 1.0
    warm_up: float = 0.0
    decay_from: float = 0.0
    decay_until: float = 1.0
    last: float = 0.0

    def at(self, progress: float) -> float:
        """Return the factor once the share `progress` of the run is done."""
        times = 0, self.warm_up, self.decay_from, self.decay_until
        return float(np.interp(progress, times, (self.first, 1, 1, self.last)))


class ScheduledOptimiser(NamedTuple):
    """An optimiser whose learning rate is `learning_rate` times the schedule's factor."""

    optimiser: Optimizer
    learning_rate: float
    schedule: Schedule

    def at(self, progress: float) -> Optimizer:
        """Return the optimiser, with the learning rate for the share `progress` of the run."""
        for group in self.optimiser.param_groups:
            group["lr"] = self.learning_rate * self.schedule.at(progress)
        return self.optimiser
