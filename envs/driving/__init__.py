"""Closed-loop driving, in generated scenes and in recorded traffic."""
