"""Compiled kernels, and the vector and SIMD maths that they share."""

from .compiling import called, inlined, kernel

__all__ = ["called", "inlined", "kernel"]
