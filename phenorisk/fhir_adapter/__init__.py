"""FHIR in: bundles, NDJSON and Bulk Data exports, as the same records that OMOP gives."""
