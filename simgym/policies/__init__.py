"""Policies, and the runner that turns their decisions into actions."""
