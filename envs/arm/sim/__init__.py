"""The state of a batch of work cells, and the kernels that advance it."""
