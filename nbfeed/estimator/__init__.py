"""What `tf.estimator` offered: input functions, their params and hosts, and `py_func`."""
