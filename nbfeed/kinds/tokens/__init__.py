"""Columns of tokens, as a language model takes them."""
