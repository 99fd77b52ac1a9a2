"""Statistics that checks, profiles and the explorer share."""
