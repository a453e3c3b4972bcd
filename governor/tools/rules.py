"""One rule of `[tools]`: a tool's name, perhaps with a pattern for its command."""

import re
from dataclasses import dataclass

from tallystick.governor.tools.settings import RULE
from tallystick.governor.tools.shell import UNKNOWN

_QUOTES = str.maketrans("", "", "'\"")


def plain(text: str) -> str:
    """Patterns and commands are compared without their quotes and extra blanks."""
    return " ".join(text.translate(_QUOTES).split())


class Glob:
    """Only `*` is special. Matching takes linear time, whatever the pattern."""

    def __init__(self, pattern: str) -> None:
        self.head, *self._rest = pattern.split("*")

    def matches(self, text: str) -> bool:
        if not self._rest:
            return text == self.head
        *middle, tail = self._rest
        if not text.startswith(self.head):
            return False
        position = len(self.head)
        for piece in middle:
            position = text.find(piece, position)
            if position < 0:
                return False
            position += len(piece)
        return text[position:].endswith(tail)

    def may_match(self, text: str) -> bool:
        """Whether some value of the text's unknown parts would match.

        A pattern that starts with `*` would match every command that uses a variable.
        """
        if UNKNOWN not in text or not self.head:
            return self.matches(text)
        start, end = text[: text.index(UNKNOWN)], text[text.rindex(UNKNOWN) + 1 :]
        if not self._rest:
            return self.head.startswith(start.rstrip()) and self.head.endswith(end)
        tail = self._rest[-1]
        starts = start.startswith(self.head) or self.head.startswith(start)
        return starts and (end.endswith(tail) or tail.endswith(end))


@dataclass(frozen=True, slots=True)
class Rule:
    text: str
    tool: Glob
    patterns: tuple[Glob, ...]
    """Empty for a rule that names a whole tool."""
    programs: frozenset[str]
    """The words that the pattern spells out, less their folders."""

    @staticmethod
    def parse(text: str) -> "Rule":
        parts = RULE.fullmatch(text)
        if parts is None:
            raise ValueError(f"{text!r} is not a rule")
        pattern = plain(parts["pattern"] or "")
        forms = [pattern] if pattern else []
        # `git push *`, or `git push:*` as Claude Code writes it, also means a bare `git push`.
        if pattern.endswith((" *", ":*")):
            forms += [pattern[:-2], f"{pattern[:-2]} *"]
        words = (forms[-1] if forms else "").replace("*", " ").split()
        programs = frozenset(word.rpartition("/")[2] for word in words)
        return Rule(text, Glob(parts["tool"]), tuple(map(Glob, forms)), programs)

    def matches(self, text: str) -> bool:
        return any(pattern.matches(text) for pattern in self.patterns)

    def may_match(self, text: str) -> bool:
        return any(pattern.may_match(text) for pattern in self.patterns)

    @property
    def names_a_place(self) -> bool:
        """Whether its arguments spell out a path beyond the tree, as `cp * /srv/out/*` does."""
        return bool(re.search(r"[ =](?:/|~|\.\./)", self.text))

    def covers(self, program: str, text: str) -> bool:
        """`ls*` is not meant for a program in a folder whose name starts with `ls`."""
        head = self.patterns[0].head
        by_path = "/" in program and "=" not in program
        return self.matches(text) and not (by_path and head and "/" not in head)
