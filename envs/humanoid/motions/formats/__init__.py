"""Readers of motion files. They neither resample, trim, level nor turn what they read."""

from .found import Found
from .reading import SUFFIXES, is_bystander, max_bytes, read_motions

__all__ = ["SUFFIXES", "Found", "is_bystander", "max_bytes", "read_motions"]
