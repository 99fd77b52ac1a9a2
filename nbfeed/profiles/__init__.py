"""Profiles: summaries of a data set that hold none of its rows. See docs/profiles.md."""
