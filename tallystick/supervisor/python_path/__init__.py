"""The folder that a worktree's processes get first on their PYTHONPATH."""
