"""Arm sorting: a UR5e is told in words what to put where."""
