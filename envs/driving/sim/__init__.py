"""The kernels that advance a batch of scenes and score the ego in them."""
