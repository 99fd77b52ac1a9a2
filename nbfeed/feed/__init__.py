"""Batches from a source: a plan of its rows, and steps. The preview and the export use it too."""
