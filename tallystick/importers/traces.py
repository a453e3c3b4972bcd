"""Counts each model call and tool call of a trace once, however many spans show it.

Frameworks repeat a model call's usage on the spans around it, so usage counts only on a span with
no descendant that has some. Spans arrive in any order and over many imports, so the shape of a
trace is remembered, and a span that is reported is corrected when a later one changes its part.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Literal, NamedTuple

from tallystick.importers import conventions
from tallystick.importers.fields import Json, clean, digest, is_random
from tallystick.importers.run import Log, ProvisionalEnd, Run
from tallystick.importers.spans import Span
from tallystick.importers.usage import Usage
from tallystick.ledger.events import Outcome

_CORRECTION_RANK = 2**52

_Role = Literal["call", "repeat", "total", "in total"]
"""A span is a call; repeats another; is a total over calls with no usage; or is one of those."""


class ClassifiedSpan(NamedTuple):
    """A span, with the kind of work and the usage that its attributes state."""

    span: Span
    kind: conventions.Kind | None
    usage: Usage | None


@dataclass
class _Node:
    """A span that was seen, or only named as a parent."""

    seen: bool = False
    parent: str | None = None
    children: list[str] = field(default_factory=list)
    kind: conventions.Kind | None = None
    start: int | None = None
    end: int | None = None
    key: str | None = None
    """The key under which it reports a model call."""
    model: str | None = None
    usage: Json | None = None
    response: str | None = None
    covered: bool = False
    """Whether a descendant has usage."""
    tool: str | None = None
    is_mcp: bool = False
    part: _Role | None = None
    """Its role, as last reported."""
    corrections: int = 0

    @property
    def is_model(self) -> bool:
        return self.kind == "model" or (self.kind is None and self.usage is not None)


@dataclass
class _TraceSummary:
    """What is remembered of a trace as a whole."""

    agent: str | None
    """Its service, unless a span has named an agent by the time that the run starts."""
    started: int | None
    was_recorded: bool
    """Whether the ledger had the run before there was any note of it."""
    root: tuple[int | None, bool] | None = None
    """When its root span ended, and whether it failed."""
    top: str | None = None
    """The span that reports under the root's name. A trace may have several with no parent."""
    is_agent: bool = False
    has_bare_calls: bool = False
    """Whether any model span has no usage."""
    outermost: str | None = None
    """The span that began first, while no root has come."""


def is_older_than_notes(log: Log, trace: str) -> bool:
    """Whether an import meets a trace that the ledger had as a run before it had any note of it."""
    if not log.source:
        return False
    with log.notes.transaction():
        summary = log.notes.get(log.fleet, f"trace:{trace}:summary")
    return bool(summary["was_recorded"]) if summary else log.notes.is_recorded(log.fleet, trace)


def read_traces(log: Log, spans: list[ClassifiedSpan]) -> None:
    by_trace: dict[str, list[ClassifiedSpan]] = {}
    for read in sorted(spans, key=lambda read: (read.span.end or 0, read.span.trace, read.span.id)):
        by_trace.setdefault(read.span.trace, []).append(read)
    if by_trace:
        with log.notes.transaction():
            for id, own in by_trace.items():
                _Trace(log, id, own).read()


class _Trace:
    """Some spans of one trace, with what is remembered of the others."""

    def __init__(self, log: Log, id: str, spans: list[ClassifiedSpan]) -> None:
        self._log, self._id = log, id
        self._spans = {read.span.id: read for read in spans}
        self._run = Run(log, id, streamed=True)
        self._nodes: dict[str, _Node] = {}
        self._outermost_first = sorted(
            (read.span for read in spans), key=lambda s: (s.parent is not None, s.start or 0)
        )
        if noted := self._note("summary"):
            self._summary = _TraceSummary(**noted)
        else:
            first = self._outermost_first[0]
            was_recorded = bool(log.source) and log.notes.is_recorded(log.fleet, self._run.id)
            self._summary = _TraceSummary(first.service, first.start, was_recorded)

    def read(self) -> None:
        summary, run = self._summary, self._run
        if not summary.is_agent:
            named = filter(None, map(conventions.agent, self._outermost_first))
            summary.agent = next(named, summary.agent)
        for read in self._spans.values():
            self._link(*read)
        if summary.is_agent:
            # A second `run.started` would reopen a live run, so a server's never differ by a time.
            run.advance(summary.started if self._log.source else None)
            run.start(summary.agent)
            for key in self._cover_ancestors():
                run.void(key)
            for id in self._affected():
                self._report(id)
            if summary.root:
                run.at, failed = summary.root
                run.finish("failed" if failed else "delivered")
            else:
                self._end_under_outside_parent()
            self._log.heard.add(run.id)
        self._keep("summary", asdict(summary))
        for id, node in self._nodes.items():
            self._keep(f"span:{id}", vars(node))

    def _end_under_outside_parent(self) -> None:
        """A launcher's `traceparent` gives a trace a root that is never sent here.

        The outermost span ends the run if it is an agent's, and its parent is not known to be
        in the same process. Any other may yet be followed by its parent.
        """
        summary, run = self._summary, self._run
        first = min(
            self._spans, key=lambda id: (self._node(id).start or 0, -(self._node(id).end or 0))
        )
        span, node = self._spans[first].span, self._node(first)
        earlier = self._node(summary.outermost) if summary.outermost else node
        if (earlier.start or 0) < (node.start or 0):
            return
        summary.outermost = first
        if not span.parent or self._node(span.parent).seen or node.is_model or node.tool:
            return
        outcome: Outcome = "failed" if span.failed else "delivered"
        if span.has_remote_parent or (node.kind == "agent" and span.has_remote_parent is None):
            run.at = span.end
            run.finish(outcome)
        elif node.kind == "agent":
            run.leave_open(ProvisionalEnd(outcome, span.end, ""))

    def _note(self, name: str) -> Json:
        return self._log.notes.get(self._log.fleet, f"trace:{self._id}:{name}") or {}

    def _keep(self, name: str, value: Json) -> None:
        self._log.notes.put(self._log.fleet, f"trace:{self._id}:{name}", value)

    def _node(self, id: str) -> _Node:
        if id not in self._nodes:
            self._nodes[id] = _Node(**self._note(f"span:{id}"))
        return self._nodes[id]

    def _key(self, span: str | None) -> str:
        """The root goes by a name that its descendants know without having seen it."""
        return f"span:{self._id}:{span or 'root'}"

    def _ancestors(self, id: str) -> Iterator[tuple[str, _Node]]:
        """Nearest first. Bad input may hold a cycle."""
        walked = {id}
        while (parent := self._node(id).parent) and parent not in walked:
            walked.add(id := parent)
            yield id, self._node(id)

    def _link(self, span: Span, kind: conventions.Kind | None, usage: Usage | None) -> None:
        node, summary = self._node(span.id), self._summary
        if span.parent and not node.seen:
            self._node(span.parent).children.append(span.id)
        node.seen, node.parent, node.kind = True, span.parent, kind
        node.start, node.end = span.start, span.end
        if usage and span.parent is None and kind != "model":
            summary.top = summary.top or span.id
        if usage or kind == "model":
            node.key = self._key(None if span.id == summary.top else span.id)
            node.model = conventions.model(span)
            fields = asdict(usage) if usage else {}
            node.usage = {k: v for k, v in fields.items() if v not in (None, ())} or None
            summary.has_bare_calls |= usage is None
        if node.is_model and (response := conventions.response_id(span)):
            node.response = f"response:{digest(response)}"
            twins = self._note(node.response)
            self._keep(node.response, twins | {span.id: is_random(response)})
        if kind == "tool":
            node.tool = clean(conventions.tool_call(span)[0].tool, 400)
            node.is_mcp = conventions.is_mcp(span)
        if span.parent is None:
            summary.root = (span.end, span.failed)
        summary.is_agent = summary.is_agent or bool(usage or kind)

    def _cover_ancestors(self) -> list[str]:
        """Marks the ancestors of these spans' usage, and names the keys that they may have used."""
        keys: dict[str, None] = {}
        walked: set[str] = set()
        for id in self._spans:
            if not (self._node(id).usage or self._node(id).covered):
                continue
            for above, ancestor in self._ancestors(id):
                if above in walked:
                    break
                walked.add(above)
                ancestor.covered = True
                if not ancestor.seen:
                    keys[self._key(above)] = keys[self._key(None)] = None
                elif ancestor.key:
                    keys[ancestor.key] = None
        return list(keys)

    def _affected(self) -> list[str]:
        """These spans, and the earlier ones whose part they may have changed."""
        found: dict[str, None] = {}
        waiting = list(self._spans)
        if self._summary.has_bare_calls:
            waiting += [i for id in self._spans for i, node in self._ancestors(id) if node.usage]
        while waiting:
            if (id := waiting.pop()) not in found:
                found[id] = None
                waiting += self._node(id).children
        if self._summary.has_bare_calls:
            found |= {i: None for id in list(found) for i, n in self._ancestors(id) if n.usage}
        for node in list(self._nodes.values()):
            found |= dict.fromkeys(self._note(node.response) if node.response else ())
        return [*self._spans, *sorted(found.keys() - self._spans.keys())]

    def _report(self, id: str) -> None:
        node, read = self._node(id), self._spans.get(id)
        if read:
            self._run.advance(node.end)
        if node.tool:
            self._report_tool(id, node, node.tool)
        if node.key is None or node.covered:
            return
        part = self._role(id, node)
        # A ledger may hold the span as a call, from before there were notes.
        earlier = node.part or ("call" if self._summary.was_recorded else part)
        node.part, node.corrections = part, node.corrections + (part != earlier)
        if not (read or node.corrections):
            return
        self._run.advance(node.end)
        rank = _CORRECTION_RANK + node.corrections if node.corrections else None
        if part == "repeat":
            if rank:
                self._run.void(node.key, rank)
            return
        if read:
            self._read_prose(read.span)
        usage = Usage(**node.usage or {})
        self._run.spend(
            replace(usage, calls=0) if part == "total" else usage,
            node.key,
            model=node.model,
            rank=rank,
            cost_elsewhere=part == "in total",
        )

    def _role(self, id: str, node: _Node) -> _Role:
        if self._has_better_twin(id, node):
            return "repeat"
        if node.usage:
            # An agent's total stands for a call only if no span shows its calls.
            return "total" if not node.is_model and self._has_calls_below(id) else "call"
        if node.parent and self._node(node.parent).is_model:
            return "repeat"
        is_in_total = any(above.usage and not above.covered for _, above in self._ancestors(id))
        return "in total" if is_in_total else "call"

    def _has_calls_below(self, id: str) -> bool:
        walked, waiting = {id}, list(self._node(id).children)
        while waiting and self._summary.has_bare_calls:
            if (below := waiting.pop()) not in walked:
                walked.add(below)
                if self._node(below).is_model:
                    return True
                waiting += self._node(below).children
        return False

    def _has_better_twin(self, id: str, node: _Node) -> bool:
        """Two instrumentations may each record a response. The fuller report counts.

        Some servers number their responses. Such an id is one call only in spans that overlap.
        """

        def fullness(id: str) -> tuple[int, bool, bool, int, str]:
            node = self._node(id)
            usage, depth = Usage(**node.usage or {}), -len(list(self._ancestors(id)))
            return usage.tokens, bool(usage.usd), bool(usage.cached), depth * (not node.usage), id

        for other, is_unique in (self._note(node.response) if node.response else {}).items():
            twin = self._node(other)
            overlaps = (twin.start or 0) < (node.end or 0) and (node.start or 0) < (twin.end or 0)
            if (is_unique or overlaps) and not twin.covered and fullness(other) > fullness(id):
                return True
        return False

    def _report_tool(self, id: str, node: _Node, tool: str) -> None:
        """A framework, an MCP client and an MCP server may each record a call. The first counts."""
        caller = next((n for _, n in self._ancestors(id) if n.kind not in (None, "other")), None)
        # A framework may put the server's name before the tool's.
        is_repeat = (
            caller
            and caller.tool
            and (node.is_mcp or caller.is_mcp)
            and (caller.tool.endswith(tool) or tool == "tools/call")
        )
        if not is_repeat:
            node.part = "call"
            if read := self._spans.get(id):
                self._run.did(*conventions.tool_call(read.span), self._key(id))
        elif node.part or self._summary.was_recorded:
            self._run.advance(node.end)
            self._run.void_call(self._key(id), tool)

    def _read_prose(self, span: Span) -> None:
        if asked := conventions.request(span):
            name = f"asked:{digest(asked)}"
            first = self._note(name) or {"span": span.id}
            self._keep(name, first)
            if first["span"] == span.id:
                self._run.say("user", asked, span.id)
        self._run.say("agent", conventions.reply(span), span.id)
