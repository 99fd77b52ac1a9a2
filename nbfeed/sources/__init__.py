"""Any input as a source of rows. `inputs.as_source` is the one place that tells the kinds apart."""
