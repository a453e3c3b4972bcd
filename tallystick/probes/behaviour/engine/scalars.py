"""Mutations of texts and numbers, which draw on the constants of both versions."""

from __future__ import annotations

import ast
import difflib
import random
import re
from collections.abc import Iterator
from typing import Any

from . import patterns
from .changes import Changes, Unit
from .equivalence import is_inert

# fmt: off
_CHARACTERS = [
    *" \n\t\r\\\"'.,-_+:/#=%@[]{}()<>*?&|;!$^~`0019aeszxAZ", "\r\n", "\n", " ", "  ", "\x00",
    "\x7f", "\x1b", "\x0c", "\xe9", "\xdf", "\u0130", "\u4e2d", "\u0663", "\xb2", "\xa0", "\u2028",
    "\U0001f600", "e\u0301", "%20", "%C3%A9", "%e9", "\\n", "\\u00e9", "\\ud800", "..", "//", "{}",
]
TEXTS = [
    "", "a", "b", "abc", "Hello World", "foo_bar", "fooBar", "a b  c", " a ", "a,b,c", "a.b",
    "a\nb\n", "0", "1", "-1", "1.5", "007", "1_000", "1e3", "0x1F", "ABC", "caf\xe9", "a=1&b=2",
    "a/b.txt", "true", "2020-02-29", "2021-03-04T05:06:07.080", "12:30:00", "%s",
    "http://example.com/a?b=1#c", "a@example.com",
]
_INTEGERS = [
    0, 0, 1, 1, -1, -1, 2, 2, 3, -2, -3, 4, 5, 7, 8, 10, 11, 12, 13, 16, 21, 24, 31, 60, 99, 100,
    101, 111, 255, 256, 365, 999, 1000, 1023, 1024, 3600, -10, -100, -1000, 65536, 999_999, 10**6,
    10**9, 2**31,
]
_FLOATS = [
    0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, 0.1, 0.25, 0.999, 0.9999999, 1e-3, 1e-7, 3.14159, 99.95,
    1e6,
]
# fmt: on
_TOKEN = re.compile(r"\d+|[^\W\d_]+|\s+|.", re.DOTALL)


def _constants(node: ast.AST) -> Iterator[Any]:
    """Not docstrings or the messages of exceptions."""
    if isinstance(node, ast.Constant) and type(node.value) in (str, bytes, int, float):
        yield node.value.decode("latin-1") if isinstance(node.value, bytes) else node.value
    elif not is_inert(node) and not isinstance(node, ast.Raise):
        for child in ast.iter_child_nodes(node):
            yield from _constants(child)


def _constants_of(unit: Unit, side: int) -> list[Any]:
    version = (unit.old, unit.new)[side]
    nodes = [*(version.nodes if version else []), *(n for s, n in unit.context if s == side)]
    return [value for node in nodes for value in _constants(node)]


class Scalars:
    def __init__(self, changes: Changes, rng: random.Random) -> None:
        self._rng = rng
        near: list[Any] = []
        edited: list[Any] = []
        for unit in changes.units:
            old, new = _constants_of(unit, 0), _constants_of(unit, 1)
            near += list(dict.fromkeys(old + new))[:300] * (1 if unit.distance else 4)
            gone, come = (sorted(set(a) - set(b), key=repr) for a, b in ((old, new), (new, old)))
            edited += gone + come + _edits(gone, come)
            for version in filter(None, (unit.old, unit.new)):
                for node in (inner for function in version.nodes for inner in ast.walk(function)):
                    if isinstance(node, ast.Constant) and node.lineno in version.changed_lines:
                        edited += _constants(node)
        everything = near + edited * max(1, len(near) // max(1, len(edited)))
        texts = [value for value in everything if isinstance(value, str)]
        self.words: list[str] = [text for text in texts if len(text) <= 40]
        self.numbers: list[float] = [value for value in everything if not isinstance(value, str)]
        self.patterns = [found for text in texts if (found := patterns.parse(text))]
        self.edited: list[str] = [
            text for text in dict.fromkeys(edited) if isinstance(text, str) and len(text) <= 40
        ]
        """Short texts on changed lines, or in one version only."""
        self.texts: list[str] = []
        """Texts from programs that reached the changed code."""

    def learn(self, value: Any) -> None:
        pool: list[Any] = self.words if isinstance(value, str) else self.numbers
        if not isinstance(value, bytes) and len(pool) < 5000 and value not in pool:
            pool.append(value)

    def learn_patterns(self, old: list[str], new: list[str]) -> None:
        """Takes up the patterns that only one version compiles, and where their ranges end."""
        gone, come = (sorted(set(a) - set(b))[:10] for a, b in ((old, new), (new, old)))
        parsed = [found for text in gone + come if (found := patterns.parse(text))]
        self.patterns += parsed * max(1, len(self.patterns) // 5)
        ends = [
            {end for text in texts for end in patterns.range_ends(text)} for texts in (gone, come)
        ]
        self.edited += sorted(ends[0] ^ ends[1])[:40]

    def variants(self, value: Any) -> list[Any]:
        """The near misses of a value, which are tried in turn and not left to chance."""
        if type(value) is bool:
            return [not value]
        if type(value) is int:
            return [0, 1, -1, value + 1, value - 1, -value, *self.numbers[:6]]
        if not isinstance(value, str):
            return []
        found = [
            "",
            value + "\n",
            value + " ",
            " " + value,
            value.upper(),
            value.lower(),
            value[:-1],
        ]
        found += [value[1:], value.replace("\n", "\r\n"), value + value[-1:], value + "\xe9"]
        first = _TOKEN.match(value)
        for word in self._rng.sample(self.edited, min(len(self.edited), 8)):
            found += [word, value + word, word + value[first.end() if first else 0 :]]
        return found

    def fragment(self) -> str:
        rng, roll = self._rng, self._rng.random()
        if roll < 0.1 and self.edited:
            return rng.choice(self.edited)
        if roll < 0.4 and self.words:
            word = rng.choice(self.words)
            return rng.choice(word) if word and rng.random() < 0.2 else word
        if roll < 0.5 and self.patterns:
            return patterns.sample(rng.choice(self.patterns), rng)
        if roll < 0.6 and self.texts:
            return str(rng.choice(_TOKEN.findall(rng.choice(self.texts)) or [""]))
        return rng.choice(_CHARACTERS)

    def new_text(self) -> str:
        rng, roll = self._rng, self._rng.random()
        if roll < 0.15 and self.patterns:
            return patterns.sample(rng.choice(self.patterns), rng)
        if roll < 0.35 and self.texts:
            return rng.choice(self.texts)
        if roll < 0.6:
            return "".join(self.fragment() for _ in range(rng.choice([1, 1, 2, 3])))
        return rng.choice(TEXTS)

    def text(self, text: str) -> str:
        rng, roll = self._rng, self._rng.random()
        if roll < 0.12 or not text:
            return self.new_text()
        if roll < 0.17:
            return rng.choice([text.upper(), text.lower(), text.title(), text.strip()])
        if roll < 0.27:
            return rng.choice(
                [text + self.fragment(), text + rng.choice("\n s"), self.fragment() + text]
            )
        if roll < 0.31 and self.patterns:  # a pattern often describes one end of a longer text
            part = patterns.sample(rng.choice(self.patterns), rng)
            return rng.choice([part + text[len(part) :], text[: -len(part)] + part])
        if roll < 0.34:
            return text.replace(rng.choice(["\n", " ", rng.choice(text)]), self.fragment())[:6000]
        by_line = "\n" in text and roll < 0.6
        parts = (
            text.splitlines(True)
            if by_line
            else list(text)
            if roll > 0.85
            else _TOKEN.findall(text)
        )
        at = rng.randrange(len(parts))
        end = at + rng.choice([1, 1, 1, 2, 3, len(parts)])
        roll = rng.random()
        if roll < 0.04:
            parts[at] = parts[at].swapcase()
        elif roll < 0.2:
            del parts[at:end]
        elif roll < 0.25:
            del parts[:at]
        elif roll < 0.35:
            parts[at:at] = parts[at:end] * rng.choice([1, 1, 1, 2, 5, 20, 200])
        elif roll < 0.42:
            parts.insert(rng.randrange(len(parts)), parts.pop(at))
        elif by_line or roll < 0.5:
            other = rng.choice(self.texts or [text])
            donor = other.splitlines(True) if by_line else _TOKEN.findall(other)
            start = rng.randrange(len(donor) or 1)
            parts[at : at + rng.randrange(2)] = donor[start : start + rng.choice([1, 1, 2, 4])]
        elif roll < 0.7 and (
            digits := [n for n, p in enumerate(parts) if p.isascii() and p.isdigit()]
        ):
            at = rng.choice(digits)
            parts[at] = self._digits(parts[at])
        else:
            parts[at : at + rng.randrange(2)] = [self.fragment()]
        return "".join(parts)[:6000]

    def _digits(self, digits: str) -> str:
        rng = self._rng
        if len(digits) > 18 or rng.random() < 0.4:
            size = rng.choice([len(digits)] * 8 + [len(digits) + 1, 1, 3, 6, 7, 9, 20, 5000])
            return "".join(rng.choices("0123456789", k=size))
        return str(self.integer(int(digits))).zfill(rng.choice([0, len(digits)]))

    def integer(self, value: int) -> int:
        rng, roll = self._rng, self._rng.random()
        if roll < 0.25:
            return value + rng.choice([1, -1, 1, -1, 2, -2, 10])
        if roll < 0.45 and self.numbers:
            number = rng.choice(self.numbers)
            if abs(number) < 1e40:
                near = rng.choice(
                    [number, number, number, -number, number * 2, number * number, number * value]
                )
                return int(near) + rng.choice([0, 0, 1, -1]) if abs(near) < 1e40 else 0
        if roll < 0.55:
            return rng.choice([-value, value * 2, value // 2, value * 10, value * 1000])
        if roll < 0.7:
            return rng.randint(-12, 40)
        if roll < 0.76:
            return rng.randrange(10 ** rng.randint(2, 12))
        if roll < 0.79:
            return int(rng.choice([10, 1000, 1024]) ** rng.randint(1, 9)) - rng.randrange(2)
        return rng.choice(_INTEGERS)

    def real(self, value: float) -> float:
        rng, roll = self._rng, self._rng.random()
        if roll < 0.2 and self.numbers:
            return float(min(rng.choice(self.numbers), 1e300))
        if roll < 0.45 and abs(value) < 1e15:
            return rng.choice([-value, value / 2, value * 10, value + 0.5, round(value - 0.001, 9)])
        if roll < 0.7:
            return round(rng.uniform(-1, 3) * rng.choice([1, 10, 100, 10_000]), rng.randint(0, 4))
        return rng.choice(_FLOATS)


def _edits(gone: list[Any], come: list[Any]) -> list[str]:
    """The characters by which two versions of a text, such as a pattern, differ."""
    found = []
    for old in [value for value in gone if isinstance(value, str)][:10]:
        others = [value for value in come if isinstance(value, str)][:10]
        for new in difflib.get_close_matches(old[:500], [text[:500] for text in others], 1):
            for verb, a, b, c, d in difflib.SequenceMatcher(None, old[:500], new).get_opcodes():
                if verb != "equal":
                    found += [old[a:b], new[c:d], *old[a:b][:10], *new[c:d][:10]]
    return [text for text in found if text]
