"""What a column means beyond its type, such as images."""
