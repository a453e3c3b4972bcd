"""Follows each test of the base into the new tree, through renames and moves."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from tallystick.probes.integrity.change import Change
from tallystick.probes.integrity.inventory import Test, tests_in
from tallystick.probes.integrity.syntax import Token, literals, shape

_ALIKE = 0.6
_LONG_TOKENS = 100
_SAME_TEST: list[Callable[[Test], Hashable]] = [
    lambda test: (test.code.path, test.scope, test.name, test.tokens),
    lambda test: (test.code.path, test.scope, test.name),
    lambda test: (test.name, test.tokens),
    lambda test: tuple(token for token in test.tokens if token.text != test.name),
    lambda test: (test.code.path, test.name),
    lambda test: (test.scope, test.name),
    lambda test: shape(tuple(token for token in test.tokens if token.text != test.name)),
]


@dataclass(frozen=True)
class Pairs:
    """The tests in the changed files."""

    kept: list[tuple[Test, Test]]
    gone: list[Test]
    added: list[Test]


def pair_tests(change: Change) -> Pairs:
    gone = [test for code in change.before for test in tests_in(code)]
    added = [test for code in change.after for test in tests_in(code)]
    kept: dict[Test, Test] = {}
    for key in _SAME_TEST:
        waiting = defaultdict(list)
        for test in added:
            waiting[test.is_helper, key(test)].append(test)
        for test in gone:
            if matches := waiting[test.is_helper, key(test)]:
                kept[test] = matches.pop(0)
        gone, added = _unpaired(gone, added, kept)
    bags = {test: Counter(test.tokens) for test in (*gone, *added)}
    scored = [
        (score, old, new)
        for old in gone
        for new in added
        if old.is_helper == new.is_helper
        and (score := _likeness(bags[old], bags[new]) + (old.name == new.name) / 2) >= _ALIKE
    ]
    taken: set[Test] = set()
    for _, old, new in sorted(scored, key=lambda row: -row[0]):
        if old not in kept and new not in taken:
            kept[old] = new
            taken.add(new)
    return Pairs(list(kept.items()), *_unpaired(gone, added, kept))


def _unpaired(
    gone: list[Test], added: list[Test], kept: dict[Test, Test]
) -> tuple[list[Test], list[Test]]:
    taken = set(kept.values())
    return [test for test in gone if test not in kept], [t for t in added if t not in taken]


def _likeness(old: Counter[Token], new: Counter[Token]) -> float:
    """Half by all tokens, and half by the values, since tests of one file look much alike."""
    overall = 2 * (old & new).total() / (old.total() + new.total())
    if old.total() > _LONG_TOKENS:  # Its table may have grown to many times its length.
        overall = (old & new).total() / old.total()
    values = literals(tuple(old))
    return (overall + len(values & new.keys()) / len(values)) / 2 if values else overall
