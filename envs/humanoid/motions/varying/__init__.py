"""Random changes to motions, so that a policy cannot learn its clips by heart."""
