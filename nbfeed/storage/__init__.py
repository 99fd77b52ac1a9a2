"""Files as bytes: their paths and names, compressed streams, and staged commits."""
