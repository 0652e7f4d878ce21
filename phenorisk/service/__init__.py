"""`serve`: RiskAssessment look-ups, live scores and CDS Hooks over published results."""
