"""ONNX export of trained policies, and the policy that runs an exported file."""
