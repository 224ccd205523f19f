"""A maker's arm: what is inferred of its model, and the model that is simulated."""
