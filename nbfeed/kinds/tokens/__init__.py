"""Columns of tokens, as a language model takes them, and the chats that they are made from."""
