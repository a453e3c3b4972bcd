"""Simulated fleets, policy comparison and calibration.

It exports nothing: `tallystick.__all__` and the manual define what is public.
"""
