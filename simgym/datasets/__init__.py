"""Demonstrations in the LeRobot v3.0 format: recording them, and reading them for training."""

from simgym.datasets.collector import collect
from simgym.datasets.reader import Dataset, Frames

__all__ = ["Dataset", "Frames", "collect"]
