"""What the policy observes: vectors of the state, a logged past, and a delayed scene."""
