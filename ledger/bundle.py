"""Evidence bundles: entries, with what an outsider needs to check them against a public key.

A bundle is JSON Lines. The first line holds the seal and consistency proofs from earlier seals.
Each later line holds an entry's stored bytes, its content unless withheld, and, unless the bundle
is the whole log, its inclusion proof.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tallystick.ledger.content import content_digest
from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import InputError, LedgerError
from tallystick.ledger.json import parse_json
from tallystick.ledger.proofs import ProofError, Prover, check_consistency, check_inclusion
from tallystick.ledger.reader import LogReader
from tallystick.ledger.seals import Seal, parse_seals
from tallystick.ledger.tree import Frontier, leaf_hash

BUNDLE_VERSION = 1

_PROVES = [
    "The holder of the key sealed a log that has each of these entries, unchanged, at its place.",
    "Any content here is what was stored with its entry, after secrets were scrubbed.",
]
_WHOLE = "These are all the entries of that log."
_PART = "That these are all the entries of their runs: one could have been left out."
_UNANCHORED = "That the holder of the key did not rewrite the log before sealing it."
_DOES_NOT_PROVE = [
    "That what was reported is true, or that all that happened was reported.",
    "When the entries were recorded: the times are the ledger's own word.",
    "That nothing was recorded after this seal.",
]


def claims(*, whole: bool, anchored: int | None = None) -> dict[str, list[str]]:
    proves = [*_PROVES, *[_WHOLE] * whole]
    if anchored is None:
        unproved = [_UNANCHORED]
    else:
        proves.append(f"The log's first {anchored:,} entries are those that the anchor sealed.")
        unproved = ["That later entries were not rewritten by the holder of the key."]
    return {
        "proves": proves,
        "does_not_prove": [*[_PART] * (not whole), *unproved, *_DOES_NOT_PROVE],
    }


def _encoded(hashes: Iterable[bytes]) -> list[str]:
    return [b64encode(value).decode() for value in hashes]


def bundle_lines(
    log: LogReader, note: str, seqs: Collection[int] | None, *, content: bool
) -> Iterator[str]:
    """The lines of a bundle.

    `note` is a seal of the fleet. `seqs` are the entries to include; None is all of them.
    """
    [seal] = parse_seals(note)
    fleet, size = seal.head.fleet, seal.head.size
    prover = Prover(leaf_hash(record.body) for record in log.records(fleet, 0, size))
    if prover.root() != seal.head.root:
        raise LedgerError(f"fleet {fleet} does not match its seal; run `tallystick verify`")
    earlier = {parse_seals(kept)[0].head.size for kept in log.seals(fleet)}
    header = {
        "bundle": BUNDLE_VERSION,
        "whole": seqs is None,
        "entries": size if seqs is None else sum(seq < size for seq in seqs),
        **claims(whole=seqs is None),
        "check_with": "tallystick verify --bundle FILE --key KEY",
        "seal": note,
        "extends": {str(n): _encoded(prover.consistency(n)) for n in sorted(earlier) if n < size},
    }
    yield json.dumps(header)
    stretches = [(0, size)] if seqs is None else [(n, n + 1) for n in sorted(seqs) if n < size]
    for start, stop in stretches:
        for record in log.records(fleet, start, stop, content=content):
            line: dict[str, Any] = {"entry": record.body.decode()}
            if seqs is not None:
                line["proof"] = _encoded(prover.inclusion(record.seq))
            if record.content is not None:
                line["content"] = b64encode(record.content).decode()
            yield json.dumps(line)


@dataclass(slots=True)
class BundleResult:
    seal: Seal
    whole: bool
    anchored: int | None
    entries: int = 0
    without_content: int = 0
    runs: set[str] = field(default_factory=set)


def check_bundle(
    lines: Iterable[str], verifier_key: str, anchors: Sequence[Seal] = ()
) -> BundleResult:
    """Verifies a bundle. Raises `ProofError`, naming the line, at the first fault."""
    checked, tree, expected, last_seq, number = None, Frontier(), 0, -1, 0
    try:
        for number, text in enumerate(lines, 1):  # noqa: B007
            if not text.strip():
                continue
            line = parse_json(text)
            if checked is None:
                checked, expected = _check_header(line, verifier_key, anchors), line["entries"]
                continue
            seq = _check_entry(line, checked, tree)
            if seq <= last_seq:
                raise ProofError(f"entry {seq} is repeated or out of order")
            last_seq = seq
    except (ProofError, InputError, LedgerError) as error:
        raise ProofError(f"line {number}: {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ProofError(f"line {number}: not a line of an evidence bundle") from None
    if checked is None:
        raise ProofError("it is empty")
    if checked.entries != expected:
        raise ProofError(f"it has {checked.entries} entries, and says that it has {expected}")
    if checked.whole and (tree.size, tree.root()) != (
        checked.seal.head.size,
        checked.seal.head.root,
    ):
        raise ProofError("its entries are not the ones that were sealed")
    return checked


def _check_header(
    header: dict[str, Any], verifier_key: str, anchors: Sequence[Seal]
) -> BundleResult:
    if header["bundle"] > BUNDLE_VERSION:
        raise ProofError(f"the bundle has version {header['bundle']}; upgrade Tallystick")
    [seal] = parse_seals(header["seal"])
    seal.check_signature(verifier_key)
    head, anchored = seal.head, None
    for anchor in anchors:
        size = anchor.head.size
        if anchor.head.fleet != head.fleet or size > head.size:
            continue
        anchor.check_signature(verifier_key)
        proof = [b64decode(node) for node in header["extends"].get(str(size), [])]
        check_consistency(size, anchor.head.root, head.size, head.root, proof)
        anchored = max(size, anchored or 0)
    if anchors and anchored is None:
        raise ProofError(f"no anchor is of fleet {head.fleet} from before the bundle was made")
    return BundleResult(seal, header["whole"] is True, anchored)


def _check_entry(line: dict[str, Any], checked: BundleResult, tree: Frontier) -> int:
    body, head = line["entry"].encode(), checked.seal.head
    entry = Entry.decode(body)
    if checked.whole:
        tree.append(leaf_hash(body))
    else:
        proof = [b64decode(node) for node in line["proof"]]
        check_inclusion(leaf_hash(body), entry.seq, head.size, proof, head.root)
    if "content" not in line:
        checked.without_content += entry.content is not None
    elif content_digest(b64decode(line["content"])) != entry.content:
        raise ProofError(f"the content of entry {entry.seq} was changed")
    checked.entries += 1
    if entry.run is not None:
        checked.runs.add(entry.run)
    return entry.seq
