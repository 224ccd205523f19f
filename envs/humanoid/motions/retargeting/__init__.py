"""From a human's motion to the robot's."""
