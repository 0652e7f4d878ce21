"""The demo: a synthetic population, and a run on it."""
