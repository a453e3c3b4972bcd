"""The write path, the SQLite and Kafka logs, and importers.

Private: programs use the names that `tallystick` itself exports.
"""
