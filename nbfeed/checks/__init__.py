"""From rows to findings. Each family of checks is a tally in a file of its own, run by `driver`."""
