"""Hooks for Claude Code and Codex."""
