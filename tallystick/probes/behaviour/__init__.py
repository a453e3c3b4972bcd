"""Behaviour probes: old Python code against new, on inputs that no test has."""
