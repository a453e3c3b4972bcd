"""Events, entries, the Merkle tree, seals and verification.

Private: programs use the names that `tallystick` itself exports.
"""
