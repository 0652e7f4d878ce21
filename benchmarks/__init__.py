"""Benchmarks: each runs phenorisk beside its peers. Run them from the repository root with `python -m`."""
