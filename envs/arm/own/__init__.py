"""The user's own cell: from their settings and files to its design."""
