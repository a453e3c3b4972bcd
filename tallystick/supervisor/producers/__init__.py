"""The checks that need no test written by hand. Each compares a checkpoint with the base."""
