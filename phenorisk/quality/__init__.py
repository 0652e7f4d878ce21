"""Data-quality gates. Only aggregates are measured, checked and stored: never a row of patient data."""
