"""Simulated fleets, policy comparison and calibration.

Private: programs use the names that `tallystick` itself exports.
"""
