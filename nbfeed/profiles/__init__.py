"""Profiles: what a data set holds, without its rows. docs/profiles.md describes them."""
