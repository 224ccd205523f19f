"""Experiments, their run folders and checkpoints, and loading the policies in them."""
