"""Table files on disk: CSV, Parquet, Arrow, JSON, Excel and NumPy's."""
