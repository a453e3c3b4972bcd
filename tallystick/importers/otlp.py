"""OpenTelemetry traces. A trace is a run.

Frameworks repeat a model call's usage on the spans around it, so usage counts only on a span with
no descendant that has some. Spans arrive in any order, so a span reports its own usage and voids
that of its ancestors, whether or not they have come.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from tallystick.importers import conventions
from tallystick.importers.fields import Json, digest
from tallystick.importers.reader import Reader
from tallystick.importers.run import Log, Run
from tallystick.importers.spans import Reject, Span, json_spans, protobuf_spans
from tallystick.importers.usage import Usage
from tallystick.ledger.errors import InputError
from tallystick.ledger.json import parse_json

_REMEMBERED_SPANS = 200_000
_SPANS_AT_ONCE = 2_000


class _Read(NamedTuple):
    span: Span
    kind: conventions.Kind | None
    usage: Usage | None


@dataclass(slots=True)
class _Node:
    """A span that was seen, or only named as a parent."""

    seen: bool = False
    parent: str | None = None
    key: str | None = None
    """Under which it reports a model call."""
    has_usage: bool = False
    covered: bool = False
    """Whether a descendant has usage."""
    is_model: bool = False
    bare_calls: tuple[str, ...] = ()
    """The keys of its children that are model calls with no usage."""


@dataclass(slots=True)
class _Trace:
    agent: str | None
    """Its service, unless a span has named an agent by the time that the run starts."""
    nodes: dict[str, _Node] = field(default_factory=dict)
    root: tuple[int | None, bool] | None = None
    """When its root span ended, and whether it failed."""
    top: str | None = None
    """The span that reports under the root's name. A trace may have several with no parent."""
    is_agent: bool = False
    has_bare_calls: bool = False
    started: int | None = None
    asked: dict[str, str] = field(default_factory=dict)
    """The span that first quoted each thing that the user said, by its digest."""


def _outermost_first(span: Span) -> tuple[bool, int]:
    return span.parent is not None, span.start or 0


class SpanMemory:
    """The shape of recent traces. It links spans whose go-betweens came in other requests."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._traces: OrderedDict[tuple[str, str], _Trace] = OrderedDict()
        self._size = 0

    def trace(self, fleet: str, spans: list[Span]) -> _Trace:
        name = (fleet, spans[0].trace)
        outermost = min(spans, key=_outermost_first)
        trace = self._traces.setdefault(name, _Trace(outermost.service, started=outermost.start))
        self._traces.move_to_end(name)
        named = {id for span in spans for id in (span.id, span.parent) if id}
        for id in named.difference(trace.nodes):
            trace.nodes[id] = _Node()
            self._size += 1
        while self._size > _REMEMBERED_SPANS and self._traces:
            self._size -= len(self._traces.popitem(last=False)[1].nodes)
        return trace

    def partial_traces(self) -> int:
        """How many lack a span above some usage. The spans above that one may repeat it unseen."""
        return sum(
            any(node.covered and not node.seen for node in trace.nodes.values())
            for trace in self._traces.values()
        )


class Otlp(Reader):
    name = "OTLP"

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._spans: list[_Read] = []

    @staticmethod
    def recognises(record: Json) -> bool:
        batches = record.get("batches")
        first = batches[0] if isinstance(batches, list) and batches else None
        from_tempo = isinstance(first, dict) and "resource" in first
        return from_tempo or "resourceSpans" in record or "resource_spans" in record

    def read(self, record: Json) -> None:
        self._take(partial(json_spans, record))

    def read_protobuf(self, body: bytes) -> None:
        self._take(partial(protobuf_spans, body))

    def _take(self, spans: Callable[[Reject], Iterable[Span]]) -> None:
        rejected: list[str] = []
        self._spans += _understood(spans(rejected.append), rejected.append)
        if len(self._spans) >= _SPANS_AT_ONCE:
            self.pause()
        if rejected:
            raise InputError(f"{len(rejected)} of its spans, the first because {rejected[0]}")

    def pause(self) -> None:
        spans, self._spans = self._spans, []
        _read_traces(self.log, spans, self.log.shared.setdefault(self.name, SpanMemory()))


def _refuse_request(cause: str) -> None:
    raise InputError(cause)


def request_events(
    body: bytes,
    *,
    protobuf: bool,
    fleet: str,
    memory: SpanMemory | None = None,
    reject: Reject = _refuse_request,
) -> list[bytes]:
    """The native events of one export request. Raises `InputError` if it cannot be read."""
    if protobuf:
        spans = protobuf_spans(body, reject)
    elif isinstance(request := parse_json(body), dict):
        spans = json_spans(request, reject)
    else:
        raise InputError("an OTLP request is a JSON object")
    log = Log(None, fleet)
    _read_traces(log, _understood(spans, reject), memory or SpanMemory())
    return [event.data for event in log.events]


def _understood(spans: Iterable[Span], reject: Reject) -> list[_Read]:
    read = []
    for span in spans:
        try:
            read.append(_Read(span, conventions.kind(span), conventions.usage(span)))
        except InputError as error:
            reject(str(error))
    return read


def _read_traces(log: Log, spans: list[_Read], memory: SpanMemory) -> None:
    by_trace: dict[str, list[_Read]] = {}
    for read in sorted(spans, key=lambda read: (read.span.end or 0, read.span.trace, read.span.id)):
        by_trace.setdefault(read.span.trace, []).append(read)
    with memory.lock:
        for id, own in by_trace.items():
            run = Run(log, id, streamed=True)
            trace = memory.trace(log.fleet, [read.span for read in own])
            # A second `run.started` would reopen a live run, so a server's never differ by a time.
            run.advance(trace.started if log.source else None)
            _read_trace(run, own, trace)


def _read_trace(run: Run, spans: list[_Read], trace: _Trace) -> None:
    if not trace.is_agent:
        ordered = sorted((read.span for read in spans), key=_outermost_first)
        trace.agent = next(filter(None, map(conventions.agent, ordered)), trace.agent)
    for read in spans:
        _link(trace, *read)
    if not trace.is_agent:
        return
    run.start(trace.agent)
    for key in _repeats(trace, [read.span for read in spans]):
        run.void(key)
    for span, kind, usage in spans:
        node = trace.nodes[span.id]
        run.advance(span.end)
        if kind == "tool":
            run.did(*conventions.tool_call(span), _key(span.trace, span.id))
        if node.key and not node.covered and not _is_echo(trace, node):
            _read_prose(run, span, trace)
            # An agent's total stands for a call only if no span shows its calls.
            if usage and trace.has_bare_calls and not node.is_model:
                usage = replace(usage, calls=0)
            run.spend(usage or Usage(), node.key, model=conventions.model(span))
    if trace.root:
        run.at, failed = trace.root
        run.finish("failed" if failed else "delivered")


def _key(trace: str, span: str | None) -> str:
    """The root goes by a name that its descendants know without having seen it."""
    return f"span:{trace}:{span or 'root'}"


def _link(trace: _Trace, span: Span, kind: conventions.Kind | None, usage: Usage | None) -> None:
    node = trace.nodes[span.id]
    node.seen, node.parent, node.has_usage = True, span.parent, usage is not None
    if usage and span.parent is None and kind != "model":
        trace.top = trace.top or span.id
    if usage or kind == "model":
        node.key = _key(span.trace, None if span.id == trace.top else span.id)
    node.is_model = kind == "model" or (kind is None and usage is not None)
    if node.key and not usage and span.parent:
        trace.nodes[span.parent].bare_calls += (node.key,)
        trace.has_bare_calls = True
    if span.parent is None:
        trace.root = (span.end, span.failed)
    trace.is_agent = trace.is_agent or bool(usage or kind)


def _repeats(trace: _Trace, spans: list[Span]) -> list[str]:
    """Marks the ancestors of these spans' usage, and names the keys that they may have used."""
    keys: dict[str, None] = {}
    walked: set[str] = set()
    for span in spans:
        node = trace.nodes[span.id]
        keys.update(dict.fromkeys(node.bare_calls if node.is_model else ()))
        id = node.parent if node.has_usage or node.covered else None
        while id and id not in walked:
            walked.add(id)
            ancestor = trace.nodes[id]
            ancestor.covered = True
            if not ancestor.seen:
                keys[_key(span.trace, id)] = keys[_key(span.trace, None)] = None
            elif ancestor.key:
                keys[ancestor.key] = None
            id = ancestor.parent
    return list(keys)


def _is_echo(trace: _Trace, node: _Node) -> bool:
    """A model span with no usage, directly inside one that reports the call."""
    return not node.has_usage and bool(node.parent and trace.nodes[node.parent].is_model)


def _read_prose(run: Run, span: Span, trace: _Trace) -> None:
    asked = conventions.request(span)
    if asked and trace.asked.setdefault(digest(asked), span.id) == span.id:
        run.say("user", asked, span.id)
    run.say("agent", conventions.reply(span), span.id)
