"""Stable-Baselines3's networks and saved files as simgym policies."""
