"""What simgym shows: progress bars, tables, plots, videos and TensorBoard events."""
