"""The trainer of the think/act policy."""

from .loop import ChunkedTrainer
from .settings import ChunkedSettings

__all__ = ["ChunkedSettings", "ChunkedTrainer"]
