"""Agents' text made fit to read: without its colour codes, or without its middle."""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;:]*m")


def uncoloured(text: str) -> str:
    return _COLOUR.sub("", text)


def without_middle(text: str, each_end: int) -> str:
    """So many characters of each end, around a line that counts the rest. Short text is whole."""
    if (left_out := len(text) - 2 * each_end) <= 0:
        return text
    return f"{text[:each_end]}\n[{left_out:,} characters left out]\n{text[-each_end:]}"
