"""Incident reconstruction: a run's history, what went wrong in it, and how branches differ."""
