"""Encoded images, and the columns that describe them: headers, pixels, keys and boxes."""
