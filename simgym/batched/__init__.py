"""The base of every task: a Gymnasium vector env that is the task's one implementation."""

from simgym.latency.schedule import LookBack

from .cases import Case, leave_out
from .env import BatchedEnv, Demonstrator, Transition
from .settings import EnvSettings

__all__ = [
    "BatchedEnv",
    "Case",
    "Demonstrator",
    "EnvSettings",
    "LookBack",
    "Transition",
    "leave_out",
]
