"""Keeping a check's draws apart from those that follow from `tf.random.set_seed`."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def separate_tensorflow_seeds() -> Iterator[None]:
    """Give eager random operations other seeds than those that the user's next ones will get.

    Restoring the generator would not do, since TensorFlow keeps a counter for each used seed.
    """
    module = sys.modules.get("tensorflow.python.eager.context")
    context = module.context_safe() if module else None
    if context is None or context._seed is None:
        yield
        return
    seed, generator = context._seed, context._rng
    context._rng = random.Random(repr(generator.getstate()))
    try:
        yield
    finally:
        context._seed, context._rng = seed, generator
