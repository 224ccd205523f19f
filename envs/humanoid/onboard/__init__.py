"""What runs on the robot. `simgym export` joins these modules into one file.

So they import only numpy, ONNX Runtime and each other, and share one namespace. They keep to
Python 3.8 and numpy 1.24, since a Unitree G1 ships with Ubuntu 20.04.
"""
