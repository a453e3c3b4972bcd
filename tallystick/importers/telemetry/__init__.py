"""What Claude Code and Codex send over OTLP: log records, metrics and spans. A session is a run."""
