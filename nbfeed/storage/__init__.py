"""Files as bytes, on a disk or in a store: paths and names, compressed streams, staged commits."""
