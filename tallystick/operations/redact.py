"""Erases content from the log, and from every copy that Tallystick made of it."""

from tallystick.ledger.errors import InputError, UsageError
from tallystick.ledger.reader import LogReader
from tallystick.render.text import counted
from tallystick.streams.client.connection import Connection, Sender
from tallystick.streams.client.envelope import new_event, user_name
from tallystick.streams.client.folder import FolderLedger
from tallystick.streams.copies import erase_from_copies, erase_from_mirrors
from tallystick.streams.redaction import Outcome, Redaction, matching
from tallystick.streams.spools import erase_from_spools
from tallystick.supervisor.redaction import erase_from_runs

Seqs = dict[str, list[int]]
"""Entries, by fleet."""

_SEQS_PER_ENTRY = 50_000
_MOST_PLACES = 20
_ERASERS = (erase_from_spools, erase_from_copies, erase_from_mirrors, erase_from_runs)


def erase_from_log(ledger: Connection, redaction: Redaction, note: str | None) -> Outcome:
    log = ledger.reader()
    fleets = [head.fleet for head in log.heads() if redaction.fleet in (None, head.fleet)]
    chosen, permanent = (_by_id if redaction.ids else _by_search)(log, fleets, redaction)
    outcome = erase_entries(ledger, chosen, redaction, note)
    for fleet, seqs in chosen.items():
        if seqs:
            count = counted(len(seqs), "entry")
            outcome.erased.append(f"fleet {fleet}: erased the content of {count}")
    for place in permanent[:_MOST_PLACES]:
        outcome.left.append(
            f"{place} holds the text in a name, path or tag, which cannot be erased"
        )
    if len(permanent) > _MOST_PLACES:
        outcome.left.append(f"so do {len(permanent) - _MOST_PLACES:,} more")
    return outcome


def erase_elsewhere(redaction: Redaction) -> list[Outcome]:
    """An outcome for each kind of copy outside the log, whether or not the log had a match."""
    return [erase(redaction) for erase in _ERASERS]


def erase_entries(
    ledger: Connection, chosen: Seqs, redaction: Redaction, note: str | None
) -> Outcome:
    """Records the redaction. `chosen` may have fleets in which nothing matched."""
    matched = {fleet: seqs for fleet, seqs in chosen.items() if seqs}
    if isinstance(ledger, FolderLedger):
        if not matched:
            finished = ledger.reader().finish_erasure()
            return Outcome(["finished the redaction that a reader had held up"] if finished else [])
        if ledger.closed:
            ledger.erase_while_closed(matched)
            return Outcome()
    # With no match, the text may yet be in a server's journal or among Kafka's rejected records.
    # Any redaction clears those, and a fleet's first entry has no content to lose.
    events = [
        new_event(
            "content.redacted",
            fleet=fleet,
            entries=seqs[start : start + _SEQS_PER_ENTRY],
            of_run=redaction.run,
            containing=redaction.text,
            note=note,
        )
        for fleet, seqs in (matched or {fleet: [0] for fleet in list(chosen)[:1]}).items()
        for start in range(0, len(seqs), _SEQS_PER_ENTRY)
    ]
    left = []
    for receipt in ledger.submit(events, Sender(user_name())):
        if receipt.status == "refused":
            raise InputError(receipt.error)
        left += (receipt.error or "").splitlines()
    return Outcome(left=list(dict.fromkeys(left)))


def _by_id(log: LogReader, fleets: list[str], redaction: Redaction) -> tuple[Seqs, list[str]]:
    chosen: Seqs = {}
    for event_id in sorted(redaction.ids):
        found = {fleet: entry for fleet in fleets if (entry := log.find(fleet, event_id))}
        if not found:
            raise InputError(f"no event has the id {event_id}, so nothing was erased")
        if len(found) > 1:
            raise UsageError(f"the id {event_id} is in the fleets {', '.join(found)}: add --fleet")
        for fleet, entry in found.items():
            chosen.setdefault(fleet, []).append(entry.seq)
    return chosen, []


def _by_search(log: LogReader, fleets: list[str], redaction: Redaction) -> tuple[Seqs, list[str]]:
    chosen, permanent = {}, []
    for fleet in fleets:
        chosen[fleet], kept = matching(log, fleet, redaction.run, redaction.text)
        permanent += [f"fleet {fleet}, entry {seq}" for seq in kept]
    having = [fleet for fleet, seqs in chosen.items() if seqs]
    if redaction.text is None and len(having) > 1:
        raise UsageError(
            f"the run {redaction.run} is in the fleets {', '.join(having)}: add --fleet"
        )
    return chosen, permanent
