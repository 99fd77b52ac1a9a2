"""Checking what comes out of a feed, an input function or someone else's loader."""
