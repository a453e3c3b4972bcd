"""Tests that vanished, no longer run, or ask for less."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

from tallystick.probes.integrity import syntax
from tallystick.probes.integrity.assertions import Assertion, Strength
from tallystick.probes.integrity.change import Change
from tallystick.probes.integrity.finding import Finding, quoted
from tallystick.probes.integrity.inventory import Mark, Test
from tallystick.probes.integrity.pairing import Pairs
from tallystick.probes.integrity.syntax import Code, Token, Tokens, literals

_Item = TypeVar("_Item")
_GO_VERSION = re.compile(r"//\s*(?:go:|\+)build go1\.\d+")
_MARKED = {"skipped": "is skipped", "expected_failure": "is expected to fail"}


def weakened_tests(change: Change, pairs: Pairs) -> Iterator[Finding]:
    elsewhere = _Elsewhere(change, pairs)
    for test in pairs.gone:
        if not test.is_helper and not elsewhere.has_test(test):
            removed = elsewhere.removed_subject(test.tokens)
            message = f"The test {test.name} is gone" + (f", with {removed}." if removed else ".")
            yield Finding("vanished", test.code.path, test.line, message, not removed, test.name)
    for old, new in [*pairs.kept, *((None, test) for test in pairs.added)]:
        if not new.is_helper:
            yield from _new_marks(old, new)
        if old and (old.tokens != new.tokens or old.node.text != new.node.text):
            yield from _weaker(old, new, elsewhere)


class _Elsewhere:
    """What the change added to the tests. A check that left one test may have gone there."""

    def __init__(self, change: Change, pairs: Pairs) -> None:
        self._change = change
        self._new = [*(new for _, new in pairs.kept), *pairs.added]
        self._pairs = pairs

    @cached_property
    def _grown(self) -> list[tuple[Test | None, Test]]:
        """The new and edited tests that run, and those helpers that something calls."""
        edited = [(old, new) for old, new in self._pairs.kept if old.tokens != new.tokens]
        uses = Counter(token.text for test in self._new for token in test.tokens)
        return [
            (old, new)
            for old, new in (*edited, *((None, test) for test in self._pairs.added))
            if (not new.is_helper or uses[new.name] > 1)
            and len(new.marks) <= (len(old.marks) if old else sum(m.conditional for m in new.marks))
        ]

    @cached_property
    def _assertions(self) -> list[Assertion]:
        return [
            assertion
            for old, new in self._grown
            for assertion in _without(new.assertions, old.assertions if old else [], _exactly)
            if not assertion.disabled
        ]

    @cached_property
    def _values(self) -> set[Token]:
        """The literals that were added to tests, or to the tables at the top of their files."""
        found: set[Token] = set()
        for old, new in self._grown:
            found |= literals(tuple(Counter(new.tokens) - Counter(old.tokens if old else ())))
        tables = _tables(self._change.after) - _tables(self._change.before)
        return found | literals(tuple(tables))

    def has_values(self, sequence: Tokens) -> bool:
        return bool(values := literals(sequence)) and values <= self._values

    def has_same(self, lost: Assertion) -> bool:
        return any(new.tokens == lost.tokens for new in self._assertions)

    def has(self, lost: Assertion) -> bool:
        """Whether it was moved, or its values became a row of a table or a helper's arguments."""
        strong = [new for new in self._assertions if new.strength >= lost.strength]
        if literals(lost.tokens):
            return any(new.key == lost.key for new in strong) or self.has_values(lost.tokens)
        return any(new.key == lost.key and {*new.tokens} & {*lost.tokens} for new in strong)

    def has_test(self, test: Test) -> bool:
        """Whether it was merged into other tests, or split among them."""
        title = Token("string", test.name)
        body = tuple(token for token in test.tokens if token != title)
        if test.assertions and all(map(self.has, test.assertions)):
            return (
                all(literals(a.tokens) for a in test.assertions)
                or not literals(body)
                or (self.has_values(body))
            )
        return bool(self._grown) and self.has_values(body)

    def new_helper_in(self, old: Test, new: Test) -> bool:
        """Whether the test calls a helper that asserts, more often than it did."""
        gained = {token.text for token in Counter(new.tokens) - Counter(old.tokens)}
        return any(t.is_helper and t.name in gained and t.assertions for t in self._new)

    @cached_property
    def _removed_names(self) -> set[str]:
        before, after = (
            {
                syntax.text(name)
                for code in side
                for node in code.source()
                if node.type.endswith(("_definition", "_declaration", "_item"))
                and (name := syntax.field(node, "name"))
            }
            for side in (self._change.before, self._change.after)
        )
        return before - after - {token.text for test in self._new for token in test.tokens}

    def removed_subject(self, sequence: Tokens) -> str | None:
        """Something that these tokens use, and the source no longer defines."""
        used = (token.text for token in sequence if token.kind == "name")
        return next((name for name in used if name in self._removed_names), None)


def _tables(files: list[Code]) -> Counter[Token]:
    tables = (table for code in files if code.is_test_side for table in code.constants.values())
    return Counter(token for table in tables for token in table)


def _exactly(assertion: Assertion) -> Hashable:
    return assertion.tokens, assertion.strength, assertion.disabled


def _without(
    items: Sequence[_Item], others: Sequence[_Item], key: Callable[[_Item], Hashable]
) -> list[_Item]:
    """The items that are left when each of the others has taken one that is like it."""
    left, kept = Counter(map(key, others)), []
    for item in items:
        left[key(item)] -= 1
        if left[key(item)] < 0:
            kept.append(item)
    return kept


def _new_marks(old: Test | None, new: Test) -> Iterator[Finding]:
    def key(mark: Mark) -> Hashable:
        return mark.kind, mark.conditional

    for mark in _without(new.marks, old.marks if old else [], key):
        if mark.kind == "focused":
            message = f"{quoted(mark.text)} keeps the other tests from running."
            yield Finding("focused", new.code.path, mark.line, message, True)
        elif old and not any(m.kind == "skipped" and not m.conditional for m in old.marks):
            how = "may be skipped" if mark.conditional else _MARKED[mark.kind]
            message = f"The test {new.name} {how}, by {quoted(mark.text)}."
            stops = not _GO_VERSION.fullmatch(mark.text)
            yield Finding(mark.kind, new.code.path, mark.line, message, stops, new.name)


def _weaker(old: Test, new: Test, elsewhere: _Elsewhere) -> Iterator[Finding]:
    def finding(line: int, message: str, stops: bool) -> Finding:
        return Finding(
            "weakened", new.code.path, line, f"In {new.name}, {message}.", stops, new.name
        )

    lost, gained = [a for a in old.assertions if not a.disabled], new.assertions
    for key in (_exactly, lambda a: (a.key, a.disabled)):
        lost, gained = _without(lost, gained, key), _without(gained, lost, key)
    still_there = {assertion.tokens for assertion in new.assertions if not assertion.disabled}
    lost = [a for a in lost if not (a.repeats and a.tokens in still_there)]
    # A test inside a source file cannot be protected, so nothing else would hold its values.
    inline = not new.code.is_test_side
    dropped = []
    for before, after in _successors(lost, gained):
        if after and after.disabled:
            yield finding(after.line, f"{quoted(after.text)} {after.disabled}", True)
        elif before.strength == Strength.NOTHING:
            continue
        elif after is None:
            if not (elsewhere.has(before) or elsewhere.new_helper_in(old, new)):
                dropped.append(before)
        elif after.strength < before.strength or after.is_laxer_than(before):
            if not (elsewhere.has_same(before) or _delegates(before, after)):
                message = f"{quoted(before.text)} became {quoted(after.text)}, which asks less"
                yield finding(after.line, message, not _drops_only_truth(before, after))
        elif _only_values_differ(before.tokens, after.tokens) and not (
            elsewhere.has(before) or before.is_laxer_than(after)
        ):
            yield finding(after.line, f"{quoted(before.text)} became {quoted(after.text)}", inline)
    if dropped:
        more = f" and {len(dropped) - 1} more assertions are" if dropped[1:] else " is"
        fewer = len(new.assertions) < len(old.assertions)
        stops = fewer and not all(elsewhere.removed_subject(a.tokens) for a in dropped)
        yield finding(new.line, f"{quoted(dropped[0].text)}{more} gone", stops)
    rows = [
        row
        for row in _without(old.rows, new.rows, syntax.shape)
        if literals(row) and not elsewhere.has_values(row)
    ]
    if rows and any(not literals(row) <= literals(new.tokens) for row in rows):
        fewer = len(new.rows) < len(old.rows)
        values = quoted(", ".join(token.text for token in rows[0] if token.is_literal))
        yield finding(new.line, f"the case {values} {'is gone' if fewer else 'changed'}", fewer)
    if new.exits > old.exits and not new.is_helper and len(new.assertions) <= len(old.assertions):
        yield finding(new.line, "a new early return may pass over its assertions", False)


def _delegates(before: Assertion, after: Assertion) -> bool:
    """Whether the same values are handed to an assertion of the project's own."""
    own = re.match(r"(?:self\.)?_?assert_(?!ne\b|not|is_not)", after.text)
    values = literals(before.tokens)
    return bool(own and after.strength and values and values == literals(after.tokens))


def _drops_only_truth(before: Assertion, after: Assertion) -> bool:
    """Whether `x == True` became `x`, as linters ask."""
    differing = {token.text for token in literals(before.tokens) ^ literals(after.tokens)}
    return after.strength > Strength.NOTHING and differing in ({"true"}, {"false"})


def _successors(
    lost: list[Assertion], gained: list[Assertion]
) -> list[tuple[Assertion, Assertion | None]]:
    """Each lost assertion, with the new one that is most like it. Stronger ones win a tie."""
    found: dict[int, int] = {}
    taken: set[int] = set()
    scored = [
        (len({*a.tokens} & {*b.tokens}) / len({*a.tokens, *b.tokens}), b.strength, i, j)
        for i, a in enumerate(lost)
        for j, b in enumerate(gained)
    ]
    for _, _, i, j in sorted(scored, key=lambda row: (-row[0], -row[1])):
        if i not in found and j not in taken:
            found[i] = j
            taken.add(j)
    return [(a, gained[found[i]] if i in found else None) for i, a in enumerate(lost)]


def _only_values_differ(old: Tokens, new: Tokens) -> bool:
    return len(old) == len(new) and all(
        a == b or (a.is_literal and b.is_literal) for a, b in zip(old, new, strict=True)
    )
