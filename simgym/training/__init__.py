"""The base of every trainer, and the launch of a run."""

from .settings import TrainerSettings
from .trainer import Trainer, Training

__all__ = ["Trainer", "TrainerSettings", "Training"]
