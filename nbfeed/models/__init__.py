"""Checks of the data against a model and its loss.

A few batches run through the model and the loss (`trial`), with hooks that record their shapes and
the values that index an embedding or a class. Those values are traced back to their columns, and
the limits are then compared with every row (`ranges`), without running the model again.
"""
