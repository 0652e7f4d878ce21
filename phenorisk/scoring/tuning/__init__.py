"""Scorecards that learn from the site, always from people who are kept out of validation."""
