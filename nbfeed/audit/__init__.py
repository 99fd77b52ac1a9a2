"""Checks of more than a table: a feed's output, a model, an input function, or two data sets."""
