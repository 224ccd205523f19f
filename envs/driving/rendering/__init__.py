"""What a scene looks like: to the car's cameras, and in a video."""
