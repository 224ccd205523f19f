"""Generated routes and traffic on any map."""
