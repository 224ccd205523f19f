"""Orders as people might type them, for a policy to learn reading from."""
