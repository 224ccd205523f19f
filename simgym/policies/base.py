"""What a policy is."""

from abc import ABC, abstractmethod

from simgym.arrays import Array, Observation


class Policy(ABC):
    """Decides on actions from observations alone. Any object with `decide` will also do."""

    @abstractmethod
    def decide(self, obs: Observation, time: Array) -> Array:
        """Actions [batch, horizon, action] for a batch of observations.

        `time` [batch] is each episode's simulated seconds so far.
        """

    def reset(self, mask: Array) -> None:  # noqa: B027 (a policy with no memory needs none)
        """Forget the episodes of the rows where `mask` [batch] is set."""
