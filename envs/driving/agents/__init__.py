"""Several learners in one scene."""
