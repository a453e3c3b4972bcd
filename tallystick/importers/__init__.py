"""Readers of the logs that agents write."""
