"""A `tf.data.Dataset` as a pipeline, and its probes."""
