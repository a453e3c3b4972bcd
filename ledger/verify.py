"""Verification: recomputes every hash from the stored bytes. It never decides again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from tallystick.ledger.content import content_digest
from tallystick.ledger.entry import FORMAT_VERSION, newer_format
from tallystick.ledger.errors import InputError, LedgerError
from tallystick.ledger.proofs import ProofError
from tallystick.ledger.reader import Head, LogReader, Record
from tallystick.ledger.seals import Seal, parse_seals, signed_erasures
from tallystick.ledger.tree import EMPTY_ROOT, Frontier, leaf_hash

_PROGRESS_EVERY = 4096


@dataclass(slots=True)
class FleetResult:
    fleet: str
    entries: int = 0
    redacted: int = 0
    anchored: int | None = None
    """How many of the first entries an anchor vouches for; None if no anchor names the fleet."""
    problems: list[str] = field(default_factory=list)


def verify_ledger(
    log: LogReader,
    anchors: Sequence[Seal] = (),
    verifier_key: str | None = None,
    advance: Callable[[int], None] = lambda _: None,
    erasures: Sequence[str] = (),
) -> list[FleetResult]:
    """Check each fleet that the log or an anchor names, trusting `verifier_key` if given.

    `erasures` are the signed notes of a log that was redacted after it was closed.
    """
    # Seals are read before heads, so that a seal made meanwhile is not ahead of its head.
    kept = {head.fleet: log.seals(head.fleet) for head in log.heads()}
    heads = {head.fleet: head for head in log.heads()}
    for anchor in anchors:
        heads.setdefault(anchor.head.fleet, Head(anchor.head.fleet, 0, EMPTY_ROOT))
    results = []
    for fleet, head in sorted(heads.items()):
        check = _FleetCheck(log, head, verifier_key or log.verifier_key)
        check.expect_seals(kept.get(fleet, []), [a for a in anchors if a.head.fleet == fleet])
        check.expect_erasures(erasures)
        results.append(check.run(advance))
    return results


class _FleetCheck:
    def __init__(self, log: LogReader, head: Head, verifier_key: str) -> None:
        self._log, self._head, self._key = log, head, verifier_key
        self._result = FleetResult(head.fleet)
        self._fail = self._result.problems.append
        self._roots: dict[int, list[tuple[str, bytes]]] = {head.size: [("its head", head.root)]}
        self._without_content: dict[int, str] = {}
        self._redacted: set[int] = set()
        self._recorded_at = 0

    def expect_seals(self, kept: Sequence[str], anchors: Sequence[Seal]) -> None:
        for note in kept:
            try:
                for seal in parse_seals(note):
                    self._expect(seal, "a seal that it keeps")
            except InputError:
                self._fail("a seal that it keeps is damaged")
        for anchor in anchors:
            if self._expect(anchor, "the anchor"):
                self._result.anchored = max(anchor.head.size, self._result.anchored or 0)

    def expect_erasures(self, notes: Sequence[str]) -> None:
        self._redacted.update(signed_erasures(notes, self._head.fleet, self._key))

    def _expect(self, seal: Seal, what: str) -> bool:
        if seal.ledger_id != self._log.ledger_id:
            self._fail(f"{what} is of another ledger, or this one was replaced")
            return False
        try:
            seal.check_signature(self._key)
        except ProofError as error:
            self._fail(f"{what} does not hold: {error}")
            return False
        self._roots.setdefault(seal.head.size, []).append((what, seal.head.root))
        return True

    def run(self, advance: Callable[[int], None]) -> FleetResult:
        tree, expected, intact = Frontier(), 0, True
        try:
            for record in self._log.records(self._head.fleet, 0, self._head.size, content=True):
                if record.seq != expected:
                    self._fail(f"entries {expected} to {record.seq - 1} are missing")
                    intact = False
                expected = record.seq + 1
                leaf = leaf_hash(record.body)
                if leaf == record.leaf:
                    self._check_entry(record)
                else:
                    self._fail(f"{_name(record)} was changed: its bytes do not match its hash")
                    intact = False
                tree.append(leaf)
                if expected in self._roots:
                    self._compare(self._roots.pop(expected), tree, intact)
                if not tree.size % _PROGRESS_EVERY:
                    advance(_PROGRESS_EVERY)
            self._check_content_is_accounted_for()
        except LedgerError as error:
            self._fail(f"cannot be read from entry {expected} on: {error}")
        self._result.entries = tree.size
        for size, claims in sorted(self._roots.items()):
            if size > expected:
                for what, _ in claims:
                    self._fail(f"{what} covers {size} entries, but the log ends after {expected}")
        return self._result

    def _compare(self, claims: list[tuple[str, bytes]], tree: Frontier, intact: bool) -> None:
        """After a change that is already named, every later root differs for the same reason."""
        for what, root in claims:
            if intact and root != tree.root():
                self._fail(f"the first {tree.size} entries were rewritten: they differ from {what}")

    def _check_entry(self, record: Record) -> None:
        try:
            entry = orjson.loads(record.body)
            if entry["v"] > FORMAT_VERSION:
                raise newer_format(entry["v"])
            if entry["seq"] != record.seq or entry["fleet"] != self._head.fleet:
                self._fail(f"{_name(record)} belongs at another place")
            if entry["recorded_at"] < self._recorded_at:
                self._fail(f"{_name(record)} is recorded before the entry that precedes it")
            self._recorded_at = entry["recorded_at"]
            self._note_redaction(entry)
        except (ValueError, KeyError, TypeError):
            self._fail(f"{_name(record)} is not an entry")
            return
        if record.content is not None:
            if content_digest(record.content) != entry.get("content"):
                self._fail(f"the content of {_name(record)} was changed")
        elif "content" in entry:
            self._without_content[record.seq] = _name(record)

    def _note_redaction(self, entry: dict[str, Any]) -> None:
        if entry["type"] == "content.redacted":
            self._redacted.update(entry["data"]["entries"])

    def _check_content_is_accounted_for(self) -> None:
        if self._without_content.keys() - self._redacted:
            # A redaction may have been committed while we were reading.
            for record in self._log.records(self._head.fleet, self._head.size):
                if leaf_hash(record.body) == record.leaf:
                    self._note_redaction(orjson.loads(record.body))
        for seq, name in self._without_content.items():
            if seq in self._redacted:
                self._result.redacted += 1
            else:
                self._fail(f"the content of {name} is missing, and no entry redacts it")


def _name(record: Record) -> str:
    try:
        return f"entry {record.seq} (id {orjson.loads(record.body)['id']})"
    except (ValueError, KeyError, TypeError):
        return f"entry {record.seq}"
