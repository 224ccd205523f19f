"""The driving task's benchmarks. docs/benchmarks.md gives their methods and figures."""
