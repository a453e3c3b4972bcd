"""Tallystick: a tamper-evident ledger and risk governor for fleets of AI agents."""
