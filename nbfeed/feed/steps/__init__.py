"""What a batch goes through: a user's map, or padding."""
