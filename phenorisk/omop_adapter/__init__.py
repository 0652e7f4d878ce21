"""From the OMOP Common Data Model to records."""
