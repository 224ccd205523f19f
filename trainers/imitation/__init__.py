"""The imitation trainer, its sources of frames, and its presets `chunked` and `diffusion`."""
