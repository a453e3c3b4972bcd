"""Events, entries, the Merkle tree, seals and verification.

It exports nothing: `tallystick.__all__` and the manual define what is public.
"""
