"""`compare`: other data against the training data or its profile."""
