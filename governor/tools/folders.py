"""Follows `cd` through a script, as the folders that each command may run in."""

import posixpath
from collections.abc import Iterable

UNKNOWN = "\0"
"""Stands in a word for text that only running the script would reveal."""

Folders = frozenset[str]
"""Each is absolute, or relative to where the script starts."""

START: Folders = frozenset({"."})
ANYWHERE: Folders = frozenset({UNKNOWN})

_MOST = 16
_TRANSPARENT = frozenset({"builtin", "command", "time"})


def entered(folders: Iterable[str], steps: Iterable[str]) -> Folders:
    """Where one may be after taking any of the steps from any of the folders."""
    found = frozenset(_enter(folder, step) for step in steps for folder in folders)
    return found if len(found) <= _MOST else ANYWHERE


def _enter(folder: str, step: str) -> str:
    path = step if step.startswith("~") else posixpath.join(folder, step)
    if UNKNOWN in path:
        return UNKNOWN
    return path if path.startswith("~") else posixpath.normpath(path)


def after(words: tuple[str, ...], folders: Folders, visited: Folders) -> Folders:
    """Where the shell is once a command has succeeded."""
    while words and (words[0] in _TRANSPARENT or "=" in words[0] or words[0].startswith("-")):
        words = words[1:]
    program = words[0] if words else ""
    operands = [word for word in words[1:] if word == "-" or not word.startswith("-")]
    if program == "popd" or (program in ("cd", "pushd") and operands == ["-"]):
        return visited if len(visited) > 1 else ANYWHERE
    if program in ("cd", "pushd"):
        return entered(folders, operands[:1] or ["~"])
    if program == "eval" and any(name in " ".join(words) for name in ("cd", "pushd", "popd")):
        return ANYWHERE
    return frozenset() if program == "exit" else folders
