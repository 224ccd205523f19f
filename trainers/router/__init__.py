"""The trainer of the mixture-of-experts tracker: imitation of a teacher, and then PPO."""
