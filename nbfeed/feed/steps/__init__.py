"""What a batch goes through: a user's map, padding, or the decoding of images."""
