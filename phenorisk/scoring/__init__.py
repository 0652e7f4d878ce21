"""Scorecards, scores and percentiles."""
