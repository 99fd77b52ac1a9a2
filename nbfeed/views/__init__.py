"""Requests to replies for the user interface. Nothing here imports Jupyter."""
