"""Keeps redacted content from coming back in an event that waited in some other machine's spool.

A redaction's entry remembers its run, and a keyed digest of its text. An event that happened before
the redaction and arrives after it is recorded without its content, if the redaction covers that.
"""

from collections.abc import Callable, Iterator
from typing import Any

from tallystick.ledger.content import open_content
from tallystick.ledger.entry import Entry
from tallystick.streams.redaction import pieces

Digest = Callable[[str], str]


def text_facts(text: str, digest: Digest) -> dict[str, Any]:
    """What a redaction keeps of its text. `initial` spares most places in a text the digest."""
    return {"text": digest(text), "chars": len(text), "initial": digest(text[0])[0]}


def is_covered(redaction: Entry, run: str | None, content: bytes, digest: Digest) -> bool:
    of_run, facts = redaction.data.get("of_run"), redaction.facts
    if "text" not in facts:
        return of_run is not None and of_run == run
    return of_run in (None, run) and any(
        digest(piece[start : start + facts["chars"]]) == facts["text"]
        for piece in pieces(open_content(content))
        for initial in set(piece)
        if digest(initial)[0] == facts["initial"]
        for start in _places(piece, initial)
    )


def _places(text: str, character: str) -> Iterator[int]:
    start = -1
    while (start := text.find(character, start + 1)) >= 0:
        yield start
