"""What checks are built from. It lies below the cell kinds, since those bring their own checks."""
