"""Arrays from numpy's, pickle's, joblib's and torch's files. Nothing that a file names is run."""

from .arrays import Arrays
from .containers import BARE, MAX_BYTES

__all__ = ["BARE", "MAX_BYTES", "Arrays"]
