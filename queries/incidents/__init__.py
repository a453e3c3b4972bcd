"""Incident reconstruction and evidence bundles."""
