"""Humanoid motion imitation: `simgym/HumanoidTrack-v0`."""
