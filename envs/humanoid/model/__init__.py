"""The robot: its files, its map, its kinematics and its MuJoCo model."""
