"""Rewards, observations and terminations as named functions of the batched env."""

from .functions import Terms, term
from .settings import Observations, Reward, Rewards, Termination, Terminations

__all__ = ["Observations", "Reward", "Rewards", "Termination", "Terminations", "Terms", "term"]
