"""Compiled kernels, and the vector and SIMD maths that they share."""

from .compiling import inlined, kernel

__all__ = ["inlined", "kernel"]
