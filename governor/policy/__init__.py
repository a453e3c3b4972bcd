"""The policy: its settings, its file, and the form that the governor consults."""
