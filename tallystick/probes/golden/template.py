"""A text as several runs of the base wrote it, with gaps where it varies."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tallystick.probes.golden.clock import Clock, Span
from tallystick.probes.tolerance import NUMBER, WORST_MARGIN, margin, read_number

_DEFAULT_RTOL = 1e-6
# Digits that run into letters, as in a hash, are no number. A unit may follow one.
_NUMBER = rf"(?i:{NUMBER.pattern})(?![0-9]|[a-fA-F]+[0-9])"
_NUMBERS = re.compile(f"({_NUMBER})", re.ASCII)
_WORDS = re.compile(rf"[0-9a-f]{{8}}(?:-[0-9a-f]{{4,12}}){{4}}|{_NUMBER}(?!\w)|\w+|\s+|.", re.ASCII)
_GAP = "\0"
# A word that is given as a value, or more after the last gap than a unit.
_A_VALUE = re.compile(r"""[:=] ?["']?\w+["']?(?:[,;}]|$)|\x00[^\w\x00]*\w+ \w+[^\x00]*$""")


class Tolerance(NamedTuple):
    rtol: float = _DEFAULT_RTOL
    atol: float = 1e-12

    def margin(self, found: str, expected: str) -> float:
        if found == expected:
            return 0.0
        whole = all(number.lstrip("+-").isdigit() for number in (found, expected))
        if whole and self.rtol <= _DEFAULT_RTOL and self.atol < 1:
            # A count, an id or a sum of cents has no rounding error.
            return 0.0 if found.lstrip("+") == expected.lstrip("+") else WORST_MARGIN
        return margin(read_number(found), read_number(expected), *self)


class Mismatch(NamedTuple):
    line: int | None
    before: str | None
    after: str | None


@dataclass
class Line:
    text: str
    gaps: list[Span] = field(default_factory=list)
    varies: bool = False
    """Whether the runs were seen to differ here, in more than the clock."""

    @cached_property
    def fixed(self) -> str:
        """The text, with one character for each gap."""
        pieces: list[str] = []
        at = 0
        for start, end in sorted(self.gaps):
            if start > at or not pieces:
                pieces += [self.text[at:start], _GAP]
            at = max(at, end)
        # A column is padded to the width of what varies in it.
        return re.sub(f" *{_GAP}[ {_GAP}]*", _GAP, "".join(pieces) + self.text[at:])

    def margin(self, found: str, tolerance: Tolerance) -> float | None:
        """The worst margin of the numbers in `found`, or None if its other text differs."""
        if found == self.text:
            return 0.0
        if self.gaps:
            match = re.fullmatch(self._pattern, found, re.ASCII | re.DOTALL)
            if match is None:
                return None
            pairs = zip(match.groups(), _NUMBERS.findall(self.fixed), strict=True)
        else:
            theirs, ours = _NUMBERS.split(found), _NUMBERS.split(self.text)
            if [t.strip(" ") for t in theirs[::2]] != [t.strip(" ") for t in ours[::2]]:
                return None
            if theirs[1::2] == ours[1::2]:
                return None  # No number took more room, so the spaces themselves changed.
            pairs = zip(theirs[1::2], ours[1::2], strict=True)
        return max((tolerance.margin(*pair) for pair in pairs), default=0.0)

    @cached_property
    def _pattern(self) -> str:
        first, *rest = (
            "".join(
                f"({_NUMBER})" if index % 2 else re.escape(piece)
                for index, piece in enumerate(_NUMBERS.split(part))
            )
            for part in self.fixed.split(_GAP)
        )
        # Atomic groups keep the match linear in the number of gaps.
        return first + "".join(f"(?>.*?{part})" for part in rest[:-1]) + f".*?{rest[-1]}"

    def learn(self, other: str, tolerance: Tolerance) -> None:
        """Leaves out the words in which another run's line differs."""
        known = self.margin(other, tolerance)
        if known is not None and known <= 1:
            return
        ours, theirs = list(_WORDS.finditer(self.text)), _WORDS.findall(other)
        words = [match[0] for match in ours]
        starts = [*(match.start() for match in ours), len(self.text)]
        for (start, stop), others in _unequal(words, theirs):
            pair = (*words[start:stop], *others)
            close = stop - start == len(others) == 1 and all(map(_NUMBERS.fullmatch, pair))
            if not (close and tolerance.margin(pair[1], pair[0]) <= 1):
                self.gaps.append((starts[start], starts[stop]))
        self.varies = True
        self._forget()
        if (known := self.margin(other, tolerance)) is None or known > 1:
            self.gaps = [(0, len(self.text))]
            self._forget()

    def _forget(self) -> None:
        for name in ("fixed", "_pattern"):
            self.__dict__.pop(name, None)


def _unequal(ours: list[str], theirs: list[str]) -> Iterator[tuple[Span, list[str]]]:
    """Each stretch of our items that differs, and what the others have there."""
    if len(ours) == len(theirs):
        pairs = enumerate(zip(ours, theirs, strict=True))
        yield from (((at, at + 1), [other]) for at, (item, other) in pairs if item != other)
        return
    for tag, start, stop, first, last in difflib.SequenceMatcher(None, ours, theirs).get_opcodes():
        if tag != "equal":
            yield (start, stop), theirs[first:last]


def _outline(line: str) -> str:
    return " ".join(re.sub(r"[-+]?[\w.]*\d[\w.]*", "0", line).split())


class Template:
    def __init__(self, texts: Sequence[str], clock: Clock, tolerance: Tolerance) -> None:
        """`clock` is that of the first text's run."""
        self._tolerance = tolerance
        runs = [text.split("\n") for text in texts]
        self.unordered = any(run != runs[0] and sorted(run) == sorted(runs[0]) for run in runs)
        first, *others = map(sorted, runs) if self.unordered else runs
        self._lines = [Line(text, list(clock.spans(text))) for text in first]
        self._elastic: set[str] = set()
        """The outlines of lines that come a varying number of times, such as progress reports."""
        for other in others:
            if len(other) != len(first):
                for (start, stop), theirs in _unequal(
                    *(list(map(_outline, r)) for r in (first, other))
                ):
                    self._elastic |= {*map(_outline, first[start:stop]), *theirs}
        self._lines = [line for line in self._lines if self._counts(line.text)]
        for other in others:
            for line, text in zip(self._lines, filter(self._counts, other), strict=False):
                line.learn(text, tolerance)

    def _counts(self, line: str) -> bool:
        return not self._elastic or _outline(line) not in self._elastic

    @property
    def left_out(self) -> list[str]:
        """The lines with gaps, in which `…` stands for each."""
        gapped = [line.fixed.replace(_GAP, " … ").strip() for line in self._lines if line.gaps]
        return gapped + [f"lines like {outline}" for outline in sorted(self._elastic)]

    @property
    def pins_something(self) -> bool:
        """Whether more is left to compare than the labels of what varies."""
        fixed = [line for line in self._lines if re.search(r"\w", line.fixed)]
        if any(_NUMBERS.search(line.fixed) for line in fixed):
            return True
        if self._elastic or any(line.varies for line in self._lines):
            return any(not line.varies or _A_VALUE.search(line.fixed) for line in fixed)
        return bool(fixed)

    def compare(self, text: str) -> tuple[list[Mismatch], float]:
        """The lines that differ, and the worst margin of any number."""
        numbered = [(at, t) for at, t in enumerate(text.split("\n"), 1) if self._counts(t)]
        if self.unordered:
            numbered.sort(key=lambda row: row[1])
        mismatches, worst = [], 0.0
        for line, row in self._aligned(numbered):
            found = line.margin(row[1], self._tolerance) if line and row else None
            worst = max(worst, found or 0.0)
            if found is None or found > 1:
                at, after = row or (None, None)
                mismatches.append(Mismatch(at, line.text if line else None, after))
        return mismatches, worst

    def _aligned(
        self, rows: list[tuple[int, str]]
    ) -> list[tuple[Line | None, tuple[int, str] | None]]:
        """Pairs lines from both ends, so that one more or one fewer is a single difference."""
        lines, shared = self._lines, min(len(self._lines), len(rows))
        if len(lines) == len(rows):
            return list(zip(lines, rows, strict=True))
        head = 0
        while head < shared:
            found = lines[head].margin(rows[head][1], self._tolerance)
            if found is None or found > 1:
                break
            head += 1
        padded_lines = [*lines[:head], *[None] * (len(rows) - shared), *lines[head:]]
        padded_rows = [*rows[:head], *[None] * (len(lines) - shared), *rows[head:]]
        return list(zip(padded_lines, padded_rows, strict=True))
