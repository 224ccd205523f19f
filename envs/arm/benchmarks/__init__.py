"""The arm's benchmarks. docs/benchmarks.md gives their methods and results."""
