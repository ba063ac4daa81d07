"""Tools: benchmarks."""
