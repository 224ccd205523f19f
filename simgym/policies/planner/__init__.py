"""The section-diffusion planner. docs/planner.md describes it."""
