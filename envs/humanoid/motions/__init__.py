"""From motion files and generators to clips that the robot can follow."""
