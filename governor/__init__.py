"""Policy, bands, directives, the gate, budgets, tiers and audit draws.

Private: programs use the names that `tallystick` itself exports.
"""
