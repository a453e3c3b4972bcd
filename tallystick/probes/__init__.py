"""Producers of evidence: behaviour probes, test integrity and golden cases."""
