import argparse
import sys
from typing import TYPE_CHECKING

from tallystick.cli.common import opened, record, warn
from tallystick.ledger.errors import InputError, UsageError
from tallystick.ledger.reader import LogReader
from tallystick.render.text import printable
from tallystick.streams.client.envelope import new_event, user_name

if TYPE_CHECKING:
    from tallystick.streams.client.connection import Connection
    from tallystick.streams.redaction import Eraser

_SEQS_PER_ENTRY = 50_000
_MOST_PLACES = 20


def _erasers() -> "list[Eraser]":
    """One for each kind of copy that Tallystick makes outside the log."""
    from tallystick.streams.copies import erase_from_copies, erase_from_mirrors
    from tallystick.streams.spools import erase_from_spools
    from tallystick.supervisor.redaction import erase_from_runs

    return [erase_from_spools, erase_from_copies, erase_from_mirrors, erase_from_runs]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help="the events whose content to erase")
    parser.add_argument("--run", help="erase the content of this run")
    parser.add_argument(
        "--containing",
        metavar="TEXT",
        help="erase the content that holds this text; - reads it from standard input",
    )
    parser.add_argument("--fleet", help="only this fleet (default: all)")
    parser.add_argument(
        "--note", metavar="TEXT", help="why; kept as the content of the redaction's own entry"
    )


def run(args: argparse.Namespace) -> int:
    from tallystick.streams.client.connect import absolute_location
    from tallystick.streams.redaction import Redaction

    if args.containing == "-":
        args.containing = sys.stdin.read().rstrip("\r\n")
    if args.containing == "" or bool(args.ids) == bool(args.run or args.containing):
        raise UsageError("name what to erase: either event ids, or --run, --containing or both")
    if args.containing and args.containing in (args.note or ""):
        raise UsageError("--note holds the text, and would put it back")
    with opened(args) as ledger:
        log = ledger.reader()
        fleets = [head.fleet for head in log.heads() if args.fleet in (None, head.fleet)]
        chosen, permanent = (
            _by_id(log, fleets, args.ids) if args.ids else _by_search(log, fleets, args)
        )
        where, ids = absolute_location(args.ledger), frozenset(args.ids)
        redaction = Redaction(where, log.ledger_id, args.fleet, args.run, args.containing, ids)
        finished = _erase(ledger, chosen, args)
    outcomes = [erase(redaction) for erase in _erasers()]
    erased = [line for outcome in outcomes for line in outcome.erased]
    erased += ["finished the redaction that a reader had held up"] * finished
    left = [line for outcome in outcomes for line in outcome.left]
    if not (any(chosen.values()) or permanent or erased or left):
        raise InputError("no content matches, so nothing was erased")
    for fleet, seqs in chosen.items():
        if seqs:
            count = f"{len(seqs):,} entries" if len(seqs) > 1 else "1 entry"
            print(printable(f"fleet {fleet}: erased the content of {count}"))
    for line in erased:
        print(printable(line))
    for line in left:
        warn(line)
    for place in permanent[:_MOST_PLACES]:
        warn(f"{place} holds the text in a name, path or tag, which cannot be erased")
    if len(permanent) > _MOST_PLACES:
        warn(f"so do {len(permanent) - _MOST_PLACES:,} more")
    return 1 if permanent or left else 0


def _erase(ledger: "Connection", chosen: dict[str, list[int]], args: argparse.Namespace) -> bool:
    """Erases from the log. Whether all that it did was to finish an earlier redaction."""
    from tallystick.streams.client.connection import Sender
    from tallystick.streams.client.folder import FolderLedger

    matched = {fleet: seqs for fleet, seqs in chosen.items() if seqs}
    if isinstance(ledger, FolderLedger):
        if not matched:
            return ledger.reader().finish_erasure()
        if ledger.closed:
            ledger.erase_while_closed(matched)
            return False
    # With no match, the text may yet be in a server's journal or among Kafka's rejected records.
    # Any redaction clears those, and a fleet's first entry has no content to lose.
    events = [
        new_event(
            "content.redacted",
            fleet=fleet,
            entries=seqs[start : start + _SEQS_PER_ENTRY],
            of_run=args.run,
            containing=args.containing,
            note=args.note,
        )
        for fleet, seqs in (matched or {fleet: [0] for fleet in list(chosen)[:1]}).items()
        for start in range(0, len(seqs), _SEQS_PER_ENTRY)
    ]
    record(ledger, events, Sender(user_name()))
    return False


def _by_id(
    log: LogReader, fleets: list[str], ids: list[str]
) -> tuple[dict[str, list[int]], list[str]]:
    chosen: dict[str, list[int]] = {}
    for event_id in ids:
        found = {fleet: entry for fleet in fleets if (entry := log.find(fleet, event_id))}
        if not found:
            raise InputError(f"no event has the id {event_id}, so nothing was erased")
        if len(found) > 1:
            raise UsageError(f"the id {event_id} is in the fleets {', '.join(found)}: add --fleet")
        for fleet, entry in found.items():
            chosen.setdefault(fleet, []).append(entry.seq)
    return chosen, []


def _by_search(
    log: LogReader, fleets: list[str], args: argparse.Namespace
) -> tuple[dict[str, list[int]], list[str]]:
    from tallystick.streams.redaction import matching

    chosen, permanent = {}, []
    for fleet in fleets:
        chosen[fleet], kept = matching(log, fleet, args.run, args.containing)
        permanent += [f"fleet {fleet}, entry {seq}" for seq in kept]
    having = [fleet for fleet, seqs in chosen.items() if seqs]
    if args.containing is None and len(having) > 1:
        raise UsageError(f"the run {args.run} is in the fleets {', '.join(having)}: add --fleet")
    return chosen, permanent
