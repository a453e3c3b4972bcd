"""Tells a program's options from its operands, knowing only which options take a value."""

from collections.abc import Iterator
from typing import NamedTuple

from tallystick.governor.tools.shell import Words


class Arguments(NamedTuple):
    options: list[tuple[str, str]]
    operands: list[str]

    def values(self, names: str) -> list[str]:
        """The values of the options in a list such as `-o --output`."""
        return [value for option, value in self.options if _is_among(option, names)]

    def has(self, names: str) -> bool:
        return bool(self.values(names))


def parse(words: Words, valued: str = "") -> Arguments:
    """Options may follow operands, short ones may cluster, and long ones may be cut short."""
    found, rest = Arguments([], []), iter(words)
    for word in rest:
        name, equals, value = word.partition("=")
        if word == "--":
            found.operands.extend(rest)
        elif word == "-" or not word.startswith("-"):
            found.operands.append(word)
        elif word.startswith("--") or name in valued.split():
            takes_next = not equals and _is_among(name, valued)
            found.options.append((name, next(rest, "") if takes_next else value))
        else:
            found.options.extend(_cluster(word, valued.split(), rest))
    return found


def _cluster(word: str, valued: list[str], rest: Iterator[str]) -> Iterator[tuple[str, str]]:
    for end, letter in enumerate(word[1:], 2):
        if f"-{letter}" in valued:
            yield f"-{letter}", word[end:] or next(rest, "")
            return
        yield f"-{letter}", ""


def _is_among(option: str, names: str) -> bool:
    if option.startswith("--"):
        return any(name.startswith(option) for name in names.split())
    return option in names.split()
