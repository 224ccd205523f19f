"""Scenes that kernels draw from a seed: their roads, their traffic and what happens in them."""
