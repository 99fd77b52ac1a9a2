"""Threads, background jobs and progress."""
