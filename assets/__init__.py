"""Robot models, trained policies and templates."""
