"""Pictures of the robot and its reference."""
