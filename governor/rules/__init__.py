"""The governor's rules, one subject to a module."""
