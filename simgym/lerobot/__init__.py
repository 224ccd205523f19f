"""A plug-in for `lerobot-eval --env.discover_packages_path=simgym.lerobot`."""
