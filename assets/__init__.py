"""Robot models and skeleton maps."""
