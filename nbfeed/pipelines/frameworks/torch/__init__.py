"""A torch `DataLoader` as a pipeline, and its probes."""
