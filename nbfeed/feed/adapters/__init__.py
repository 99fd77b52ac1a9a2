"""A feed as each framework wants it."""
