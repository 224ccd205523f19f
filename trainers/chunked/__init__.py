"""The trainer of the policies that act in chunks."""

from .loop import ChunkedTrainer
from .settings import ChunkedSettings

__all__ = ["ChunkedSettings", "ChunkedTrainer"]
