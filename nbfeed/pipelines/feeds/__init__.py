"""The check of a feed: what comes out of its steps, its order, and the step at fault."""
