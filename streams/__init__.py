"""The write path, replay, the clients of a ledger, and the Kafka log.

It exports nothing: `tallystick.__all__` and the manual define what is public.
"""
