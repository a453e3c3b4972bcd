"""Invoices in whole cents. It works, but its names are terse."""
