"""Recorded traffic: the readers of three formats, and the scenes that their logs become."""
