"""A Bulk Data client, with SMART Backend Services authorisation."""
