"""Delays in simulated time: of a policy's answers, and inside an env's step."""

from .delays import Latency

__all__ = ["Latency"]
