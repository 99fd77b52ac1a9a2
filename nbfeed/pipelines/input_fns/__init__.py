"""An input function on each host of a simulated cluster: its batches, values and sharding."""
