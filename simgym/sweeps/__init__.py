"""`simgym sweep`: a grid of settings and seeds, each run in its own process."""
