"""Policy, bands, directives, the gate, budgets, tiers and audit draws.

It exports nothing: `tallystick.__all__` and the manual define what is public.
"""
