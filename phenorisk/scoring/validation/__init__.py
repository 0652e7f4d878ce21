"""How well a scorecard works on a site's own patients."""
