"""Reading makers' MJCF and URDF files, for any task."""
