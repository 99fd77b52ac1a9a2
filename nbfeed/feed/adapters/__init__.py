"""A feed as each framework wants it.

The adapters share the feed's count of passes, and no worker keeps a count. `to_loader` counts in
its sampler, and `to_torch` hands each worker its epoch as the worker starts.
"""
