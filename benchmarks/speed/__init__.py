"""The jobs of ``python -m benchmarks``, and how they are timed and reported."""
