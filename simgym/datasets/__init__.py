"""Demonstrations: recording them in LeRobot's format, and reading that and robomimic's."""

from simgym.datasets.collector import collect
from simgym.datasets.reader import Dataset, Frames

__all__ = ["Dataset", "Frames", "collect"]
