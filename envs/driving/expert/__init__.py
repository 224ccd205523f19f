"""The expert: what it does, where that leads, what it sees and how it explains itself."""
