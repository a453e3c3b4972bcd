"""Supervision of a command in a git working tree."""
