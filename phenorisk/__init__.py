"""Phenotype risk scores from a health system's own records."""

__version__ = "0.1.0"
