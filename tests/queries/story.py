"""Logs written entry by entry, so that a test says exactly what the governor decided."""

import json

from tallystick.ledger.content import salt_content
from tallystick.ledger.decisions import Decision
from tallystick.ledger.entry import Entry
from tallystick.ledger.reader import Record
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.ledger.times import SECOND, parse_time
from tallystick.ledger.tree import leaf_hash
from tallystick.queries.database import Database
from tallystick.queries.segments import FileSizes

DECISIONS = {model.model_fields["type"].default for model in Decision.__args__}


class Story:
    def __init__(self, folder, ledger_id="test"):
        self.log = SqliteLog.create(folder, ledger_id, "key")
        self.now = parse_time("2026-03-01T09:00:00Z")
        self._sizes = {head.fleet: head.size for head in self.log.heads()}
        self._unwritten = {}
        self._keys = set()
        self.file_sizes = FileSizes()

    def add(self, type, run="r", *, fleet="f", mode="live", cause="?", content=None, **data):
        """Adds an entry a second after the last, and returns its seq. Its id is `e` and its seq."""
        seq = self._sizes.get(fleet, 0)
        self._sizes[fleet] = seq + 1
        self.now += SECOND
        if "usd" in data:
            data["nano_usd"] = round(data.pop("usd") * 1e9)
        entry = Entry(fleet, seq, f"e{seq}", type, self.now, "test", "agent", mode, run, data=data)
        if type in DECISIONS:
            entry.role, entry.cause, entry.reason = "governor", cause, data.pop("reason", "because")
        if "key" in data:
            entry.counted = {} if (fleet, type, data["key"]) in self._keys else None
            self._keys.add((fleet, type, data["key"]))
        stored = None
        if content is not None:
            stored, entry.content = salt_content(json.dumps(content).encode())
        body = entry.encode()
        self._unwritten.setdefault(fleet, []).append(Record(seq, leaf_hash(body), body, stored))
        return seq

    def deliver(self, run, probability=0.1, drawn=False, stratum="low", sensitivity=1.0, **where):
        self.add("run.finished", run, outcome="delivered", **where)
        draw = {"probability": probability, "drawn": drawn, "stratum": stratum}
        self.add("audit.drawn", run, sensitivity=sensitivity, **draw, **where)

    def audited(self, name, probability, *, runs, right=0, wrong=0, pending=0, sensitivity=1.0):
        """A stratum of delivered runs, and the verdicts on those that were drawn."""
        for number in range(runs):
            run = f"{name}{number}"
            self.deliver(run, probability, number < right + wrong + pending, name, sensitivity)
            if number < right + wrong:
                self.add("verdict.given", run, wrong=number < wrong, by="ann")

    def canaries(self, planted, caught, by="ann"):
        for number in range(planted):
            run = f"canary-{by}-{number}"
            self.add("canary.planted", run)
            self.add("run.finished", run, outcome="delivered")
            self.add("verdict.given", run, wrong=number < caught, by=by)

    def commit(self):
        with self.log.transaction():
            for fleet, records in self._unwritten.items():
                self.log.add(fleet, records)
        self._unwritten = {}
        return self.log

    def open(self):
        return Database(self.commit(), self.file_sizes)

    def rows(self, sql):
        with self.open() as database:
            return [tuple(row.values()) for row in database.rows(sql)]
