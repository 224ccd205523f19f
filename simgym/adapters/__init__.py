"""Making envs by id, and fitting them to the interfaces of Gymnasium and Stable-Baselines3."""
