"""Judges: commands and models that give an opinion on a run, and the loop that asks them."""
