"""The trainer that learns the dynamics, and sends the gradient of the loss through them."""
