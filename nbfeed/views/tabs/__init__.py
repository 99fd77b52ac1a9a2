"""The replies that each tab asks for."""
