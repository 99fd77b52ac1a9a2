"""The tabs, each with its requests, and the modules that build their larger replies."""
