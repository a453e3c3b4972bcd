"""Finds secrets in text: by an issuer's format, by the name beside them, or by their place."""
