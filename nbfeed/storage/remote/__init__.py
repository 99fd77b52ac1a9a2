"""Object stores and other file systems: their URLs, and the requests that are made of them."""
