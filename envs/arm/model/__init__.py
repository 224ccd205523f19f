"""The robot, the objects and the geometry of the work cell."""
