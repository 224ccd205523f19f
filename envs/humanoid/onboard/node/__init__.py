"""The program that drives a Unitree G1 over DDS. It needs cyclonedds too, 0.10.2 or later."""
