"""What a session can look at: data, a feed, files, batches or an input function."""
