"""The trainer of the section-diffusion planner."""

from .loop import DiffusionTrainer
from .settings import DiffusionSettings

__all__ = ["DiffusionSettings", "DiffusionTrainer"]
