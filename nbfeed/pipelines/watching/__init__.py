"""`watch`: what only the real training loop can show."""
