"""The embedded log: its SQLite file, its lock and its backups."""
