"""What runs on the robot. `simgym export` joins these modules into one file.

So they import only numpy, ONNX Runtime and each other, and share one namespace.
"""
