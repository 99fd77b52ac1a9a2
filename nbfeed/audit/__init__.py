"""Checks on whole pipelines: an input function across hosts, and one data set against another."""
