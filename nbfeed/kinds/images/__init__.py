"""Images as a cell kind, with the columns that describe them. `kind.py` ties it together."""
