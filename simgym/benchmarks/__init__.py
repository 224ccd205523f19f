"""The benchmarks that belong to no task. docs/benchmarks.md gives their methods and results."""
