"""The workspace: immutable Parquet files, atomic commits and read-only SQL."""
