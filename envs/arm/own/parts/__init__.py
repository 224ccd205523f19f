"""The user's objects: their shapes, how they lie, and where they are gripped."""
