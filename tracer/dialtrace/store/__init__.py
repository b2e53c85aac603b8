"""Flow tables at rest: Parquet files, recordings and object storage."""
