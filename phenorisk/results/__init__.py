"""The results tables: publish and read."""
