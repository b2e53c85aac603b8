"""Flow rows at rest: Parquet files, recordings and object storage."""
