"""The base of every trainer, and the launch of a run."""

from .trainer import Trainer, TrainerSettings, Training

__all__ = ["Trainer", "TrainerSettings", "Training"]
