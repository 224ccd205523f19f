"""The scripted expert, and the labels that a policy learns from."""
