"""The data against a model.

The model and its loss run on a few batches while nbfeed watches (`trial`). That shows the shapes
(`fit`), and which values index an embedding or a class. Those are traced back to columns, and the
bounds are then held against every row (`ranges`) with no model in the loop.
"""
