"""ACT and Diffusion Policy, which map any cameras and vectors to a chunk of actions."""
