"""What the inspector draws of a pipeline: one batch at each stage, and the start of each epoch."""
