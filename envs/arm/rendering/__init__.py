"""The arm's cameras, and its video frames."""
