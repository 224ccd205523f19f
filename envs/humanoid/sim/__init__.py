"""The state of a batch of tracking episodes, and the kernels that advance it."""
