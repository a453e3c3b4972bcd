"""One pass over a text finds every marker, and a rule then looks only around its own.

No rule looks far unless it finds a secret, and markers inside a secret are skipped. So the time
is linear in the text's length.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from ahocorasick_rs import BytesAhoCorasick, Implementation

from tallystick.ledger.secrets import issued, named, placed
from tallystick.ledger.secrets.values import Span, Text

_Rule = Callable[[Text, int], Iterator[Span]]

_AROUND: dict[str, list[_Rule]] = defaultdict(list)
for _prefix in issued.TOKENS:
    _AROUND[_prefix.lower()].append(partial(issued.token_at, prefix=_prefix))
for _marker in issued.discord_markers():
    _AROUND[_marker].append(issued.discord_token_at)
for _marker in named.MARKERS:
    _AROUND[_marker].append(named.named_at)
for _place in placed.PLACES:
    for _marker in _place.markers:
        _AROUND[_marker].append(partial(placed.placed_at, place=_place))
_THROUGHOUT = {
    "private key": issued.private_keys,
    "private-lines": issued.private_keys,
    "kind: secret": placed.manifest_secrets,
}
_MARKERS = [*_AROUND, *_THROUGHOUT]
_AUTOMATON = BytesAhoCorasick(
    [marker.encode() for marker in _MARKERS], implementation=Implementation.DFA
)

_COLOUR = re.compile(
    r"(?:\x1b|\\(?:u001[bB]|x1[bB]|033|e))(?:\[\??[\d;:]{0,40}[A-Za-z]|(?<=\x1b)\(B)"
)


def has_marker(data: bytes) -> bool:
    return bool(_AUTOMATON.find_matches_as_indexes(data.lower()))


def find_secrets(text: str, *, runnable: bool = False) -> list[Span]:
    """In order and apart. `runnable` says that a shell may be given the text."""
    if ("[" not in text and "\x1b" not in text) or not _COLOUR.search(text):
        return _search(text, runnable)
    # Each piece between colour codes, by where it starts without them and with them.
    pieces, plain, real = _COLOUR.split(text), [0], [0]
    for piece, code in zip(pieces, _COLOUR.finditer(text), strict=False):
        plain.append(plain[-1] + len(piece))
        real.append(code.end())
    spans = []
    for start, stop in _search("".join(pieces), runnable):
        for n in range(bisect_right(plain, start) - 1, bisect_right(plain, stop - 1)):
            first, last = max(start - plain[n], 0), min(stop - plain[n], len(pieces[n]))
            if first < last:
                spans.append((real[n] + first, real[n] + last))
    return spans


def _search(whole: str, runnable: bool) -> list[Span]:
    one_byte_each = whole.encode("ascii", "replace").lower()
    hits = _AUTOMATON.find_matches_as_indexes(one_byte_each, overlapping=True)
    if not hits:
        return []
    text = Text(whole, runnable=runnable)
    spans: list[Span] = []
    throughout, last = set(), (0, 0)
    for number, start, _ in hits:
        marker = _MARKERS[number]
        if marker in _THROUGHOUT:
            throughout.add(_THROUGHOUT[marker])
        elif not last[0] < start < last[1]:
            for rule in _AROUND[marker]:
                for last in rule(text, start):
                    spans.append(last)
    for search in throughout:
        spans += search(text)
    return _merged(spans) if spans else spans


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, stop in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(stop, merged[-1][1])
        else:
            merged.append((start, stop))
    return merged
