"""The task as differentiable formulas, for the trainer `world_model`."""
