"""Stable-Baselines3's algorithms as a simgym trainer."""
