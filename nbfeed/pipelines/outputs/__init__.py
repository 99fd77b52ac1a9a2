"""What comes out of a feed, or of someone else's pipeline, as rows for the checks."""
