"""The second half of an import: spooled events go through the write path, in order."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from tallystick.importers.collect import Collector
from tallystick.importers.fields import digest
from tallystick.importers.spool import Unit
from tallystick.importers.tagging import Tagger
from tallystick.ledger.json import MAX_EVENT_BYTES, dump_json
from tallystick.ledger.reader import LogReader
from tallystick.streams.client.connection import Connection, Receipt, Sender, unless_all_damaged
from tallystick.streams.client.pipeline import submit_batches

_BATCH_EVENTS = 1000
_BATCH_BYTES = 4 * 2**20


class _Queued(NamedTuple):
    source: str
    line: int
    data: bytes


class Recorder:
    """Submits a collector's events to a ledger in batches, and counts the receipts."""

    def __init__(
        self,
        collector: Collector,
        ledger: Connection,
        sender: Sender,
        policy: Mapping[str, Any] | None,
        *,
        finish_sessions: bool = False,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        self._tagger = Tagger(ledger, tags) if tags else None
        self._finish_sessions = finish_sessions
        self._collector, self._ledger = collector, ledger
        self._sender, self._policy = sender, policy
        self._summary = collector.summary
        self._endings: dict[str, str] = {}
        """By run, the id of each `run.finished` that this import has queued."""
        self._log: LogReader | None = None

    def record(self, advance: Callable[[int], None] = lambda _: None) -> None:
        """Returns once all that was collected is committed."""
        batches = ((batch, [queued.data for queued in batch]) for batch in self._batches())
        for batch, receipts in submit_batches(self._ledger, batches, self._sender, self._policy):
            self._count(batch, unless_all_damaged(receipts))
            advance(len(batch))
        self._collector.spool.clear()
        self._log = None

    def left_sessions_open(self) -> bool:
        """Whether `finish_sessions` would have finished any."""
        statuses = (self._status(run) for run in self._collector.endings)
        return any(s and s["state"] == "running" and not s["enforced"] for s in statuses)

    def _status(self, run: str) -> dict[str, Any] | None:
        return self._ledger.status(self._collector.fleet, run)

    def _session_endings(self) -> dict[str, dict[str, _Queued]]:
        """By source and run. A session that a hook governs is for the hook to finish."""
        by_source: dict[str, dict[str, _Queued]] = {}
        for run, (source, ending) in sorted(self._collector.endings.items()):
            status = self._status(run)
            if not (status and (status["enforced"] or status["state"] == "halted")):
                by_source.setdefault(source, {})[run] = _Queued(source, 0, ending.event.data)
        return by_source

    def _queue(self) -> Iterator[_Queued]:
        spool = self._collector.spool
        session_endings = self._session_endings() if self._finish_sessions else {}
        previous = None
        for unit in spool.ordered():
            # The same events under another path sort next to these.
            self._summary.copies += unit.hasher.digest() == previous
            previous = unit.hasher.digest()
            ending = self._earlier_ending(unit)
            for index, (line, data) in enumerate(spool.events(unit), 1):
                if ending == "same" and index == unit.size:
                    self._summary.already_there += 1
                elif len(data) > MAX_EVENT_BYTES:
                    cause = f"longer than the limit of {MAX_EVENT_BYTES >> 20} MiB"
                    self._summary.refuse(unit.source, line, cause)
                else:
                    yield _Queued(
                        unit.source,
                        line,
                        _as_separate_run(data, unit) if ending == "other" else data,
                    )
            endings = session_endings.get(unit.source, {})
            for run in [unit.run] if unit.run else list(endings):
                if run in endings:
                    yield endings.pop(run)

    def _earlier_ending(self, unit: Unit) -> str | None:
        """Whether a run of this id has ended in the `same` way, an `other` way, or not at all.

        A run is named by how it starts, so one that has ended in another way is another run.
        """
        if unit.run is None or unit.ending is None:
            return None
        if unit.run in self._endings:
            return "same" if self._endings[unit.run] == unit.ending else "other"
        status = self._status(unit.run)
        if status is None or status["state"] != "finished":
            self._endings[unit.run] = unit.ending
            return None
        self._log = self._log or self._ledger.reader()
        return "same" if self._log.find(self._collector.fleet, unit.ending) else "other"

    def _batches(self) -> Iterator[list[_Queued]]:
        batch: list[_Queued] = []
        size = 0
        for queued in self._queue():
            if batch and (len(batch) == _BATCH_EVENTS or size + len(queued.data) > _BATCH_BYTES):
                yield batch
                batch, size = [], 0
            batch.append(queued)
            size += len(queued.data)
        if batch:
            yield batch

    def _count(self, batch: list[_Queued], receipts: list[Receipt]) -> None:
        accepted = []
        for queued, receipt in zip(batch, receipts, strict=True):
            if receipt.status == "refused":
                self._summary.refuse(queued.source, queued.line, receipt.error or "")
            else:
                accepted.append(queued.data)
                if receipt.error:
                    self._summary.leave_copy(queued.source, queued.line, receipt.error)
            self._summary.recorded += receipt.status == "recorded"
            self._summary.already_there += receipt.status == "duplicate"
        if self._tagger and (taggings := self._tagger.events_for(accepted)):
            for receipt in self._ledger.submit(taggings, self._sender, self._policy):
                if receipt.status == "refused":
                    self._summary.refuse("--tag", 0, receipt.error or "")
                self._summary.tagged += receipt.status == "recorded"


def _as_separate_run(data: bytes, unit: Unit) -> bytes:
    """The event, with ids that set its run apart from the one that started alike."""
    event, suffix = json.loads(data), digest(unit.ending)[:8]
    for name in event.keys() & {"id", "run", "key"}:
        event[name] += f"-{suffix}"
    return dump_json(event)
