"""Facts, signals, River models and the risk score.

Private: programs use the names that `tallystick` itself exports.
"""
