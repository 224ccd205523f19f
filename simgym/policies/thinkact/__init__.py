"""The think/act policy. docs/thinking.md describes it. Only its networks import torch."""
