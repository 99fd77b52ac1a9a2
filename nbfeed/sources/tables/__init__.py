"""Table files on disk: CSV, Parquet, Arrow, JSON Lines and npz."""
