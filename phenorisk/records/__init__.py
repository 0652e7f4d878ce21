"""The snapshot: one Parquet layout for patient records, whatever their source."""
