"""Drawing a compiled MuJoCo model."""
