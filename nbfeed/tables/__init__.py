"""Table files on disk, for the command line: CSV, Parquet, Arrow, JSON Lines and npz."""
