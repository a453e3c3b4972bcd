"""Reads the hosts' part of some OTLP data."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tallystick.importers import signals
from tallystick.importers.fields import Json
from tallystick.importers.run import Log
from tallystick.importers.spans import Reject, Span
from tallystick.importers.telemetry import claude_code, codex
from tallystick.importers.telemetry.reports import Report
from tallystick.importers.telemetry.sessions import RecentCalls, read_reports
from tallystick.importers.traces import is_older_than_notes
from tallystick.ledger.errors import InputError


@dataclass
class HostBatch:
    log: Log
    recent: RecentCalls = field(default_factory=dict)
    _reports: list[Report] = field(default_factory=list)
    _is_old_trace: dict[str, bool] = field(default_factory=dict)
    _errors: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self._reports)

    def take_spans(self, spans: list[Span], reject: Reject) -> list[Span]:
        """Gives back those that no host sent."""
        own: list[Span] = []
        others: list[Span] = []
        for span in spans:
            is_own = (claude_code.owns(span) or codex.owns(span)) and not self._is_old(span.trace)
            (own if is_own else others).append(span)
        if not own:
            return others
        with self.log.notes.transaction():
            for span in sorted(own, key=lambda span: not span.name.startswith("claude_code.tool.")):
                if claude_code.owns(span):
                    self._add(claude_code.read_span(span, self.log, self._errors), reject)
                else:
                    self._add(codex.read_span(span), reject)
            self._add(codex.read_spawns(own, self.log), reject)
        return others

    def _is_old(self, trace: str) -> bool:
        """A ledger may have a host's trace as a run of its own, which importing again must find."""
        if trace not in self._is_old_trace:
            self._is_old_trace[trace] = is_older_than_notes(self.log, trace)
        return self._is_old_trace[trace]

    def take_logs_and_metrics(self, request: Json, reject: Reject) -> None:
        for record in signals.log_records(request, reject):
            for host in (claude_code, codex):
                if record.name.startswith(host.PREFIX):
                    self._add(host.read_record(record), reject)
        if points := list(signals.points(request, claude_code.PREFIX, reject)):
            with self.log.notes.transaction():
                for point in points:
                    self._add(claude_code.read_point(point, self.log), reject)

    def _add(self, reports: Iterator[Report], reject: Reject) -> None:
        try:
            self._reports += list(reports)
        except InputError as error:
            reject(str(error))

    def flush(self) -> None:
        reports, self._reports, self._errors = self._reports, [], {}
        if reports:
            with self.log.notes.transaction():
                read_reports(self.log, reports, self.recent)
