"""What users' files may name, and how simgym recognises a file by its content."""
