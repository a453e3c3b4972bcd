"""Langfuse's traces and observations, as downloaded, exported in bulk or returned by its API.

An observation becomes a span with GenAI attributes, and is then counted as any other span is.
Scores are never read.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tallystick.importers import conventions
from tallystick.importers.fields import Json, amount, count, label, moment, text, unquoted
from tallystick.importers.otlp import Otlp
from tallystick.importers.spans import NO_ID, Reject, Span, camel_case, service_name
from tallystick.importers.usage import Usage
from tallystick.ledger.errors import InputError

_KINDS = {"GENERATION": "llm", "EMBEDDING": "llm", "TOOL": "tool", "AGENT": "agent"}
_TYPES = (*_KINDS, "SPAN", "EVENT", "CHAIN", "RETRIEVER", "EVALUATOR", "GUARDRAIL")
_TOOL_NAMES = ("gen_ai.tool.name", "ai.toolCall.name")


class Langfuse(Otlp):
    name = "Langfuse"

    @staticmethod
    def recognises(record: Json) -> bool:
        return next(_observations(record), None) is not None

    def read(self, record: Json) -> None:
        observations = list(_observations(record))
        if not observations and record.keys().isdisjoint(("observations", "data")):
            raise InputError("it is neither a trace nor an observation")
        self.take(partial(_spans, observations, _object(record.get("trace")) or record))


def _observations(record: Json) -> Iterator[Json]:
    has_trace = "traceId" in record or "trace_id" in record
    if has_trace and record.get("type") in _TYPES:
        yield camel_case(record)
        return
    for listed in (record.get("observations"), record.get("data"), record.get("traces")):
        for item in listed if isinstance(listed, list) else ():
            yield from _observations(item) if isinstance(item, dict) else ()
    if isinstance(trace := record.get("trace"), dict) and "observations" not in record:
        yield from _observations(trace)


def _object(value: object) -> Json:
    """Exports write some objects as strings of JSON."""
    return found if isinstance(found := unquoted(value), dict) else {}


def _spans(observations: list[Json], trace: Json, reject: Reject) -> Iterator[Span]:
    is_whole = bool(observations) and all(o["traceId"] == trace.get("id") for o in observations)
    ids = {label(observation, "id") for observation in observations}
    for observation in observations:
        try:
            span = _span(observation)
        except InputError as error:
            reject(str(error))
            continue
        if is_whole:
            parent = span.parent if span.parent in ids else None
            span = replace(span, parent=parent, service=span.service or label(trace, "name"))
        if span.parent is None and span.end is None and observation["type"] != "EVENT":
            # It is still running, and only a root ends a run.
            span = replace(span, parent="trace")
        yield replace(span, end=span.end or span.start)


def _span(observation: Json) -> Span:
    trace, id = text(observation, "traceId"), text(observation, "id")
    if trace is None or id is None:
        raise InputError(NO_ID)
    metadata = _object(observation.get("metadata"))
    span = Span(
        trace=trace,
        id=id,
        parent=text(observation, "parentObservationId"),
        name=label(observation, "name") or "span",
        service=service_name(_object(metadata.get("resourceAttributes"))),
        start=moment(observation, "startTime"),
        end=moment(observation, "endTime"),
        failed=observation.get("level") == "ERROR",
        attributes=_object(metadata.get("attributes")),
    )
    added = {k: v for k, v in _attributes(observation, span).items() if v is not None}
    return replace(span, attributes=span.attributes | added)


def _attributes(observation: Json, span: Span) -> Json:
    """What Langfuse holds beside the attributes, if any, that the span arrived with."""
    given, output = unquoted(observation.get("input")), unquoted(observation.get("output"))
    kind, tool = _KINDS.get(observation["type"]), label(span.attributes, *_TOOL_NAMES)
    if kind == "tool" or conventions.kind(span) == "tool" or (tool and kind is None):
        return {
            "openinference.span.kind": "tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.arguments": given,
            "gen_ai.tool.call.result": observation.get("statusMessage")
            if output is None
            else output,
        }
    attributes: Json = {"openinference.span.kind": kind}
    if kind == "llm":
        model = label(observation, "model", "providedModelName")
        attributes["gen_ai.response.model"] = conventions.model(span) or model
        if not conventions.request(span):
            asked = given.get("messages") if isinstance(given, dict) else given
            attributes["gen_ai.input.messages"] = _messages(asked, "user")
        if not conventions.reply(span):
            reply = output.get("message", output) if isinstance(output, dict) else output
            attributes["gen_ai.output.messages"] = _messages(reply, "assistant")
    costs = _object(observation.get("costDetails"))
    usd = amount(costs, "total") or amount(observation, "calculatedTotalCost", "totalCost")
    attributes["llm.cost.total"] = (usd or None) if kind == "llm" else None
    # Langfuse's own counts can hold the cache twice, so the provider's come first.
    usage, stated = _usage(observation), conventions.usage(span)
    if usage.tokens and not (stated and stated.tokens and stated.cached >= usage.cached):
        attributes |= {
            "gen_ai.usage.input_tokens": (usage.input or 0) + usage.cached,
            "gen_ai.usage.output_tokens": usage.output,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_read,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write,
            "gen_ai.usage.total_tokens": usage.tokens,
        }
    return attributes


def _messages(value: object, role: str) -> list[object] | None:
    if isinstance(value, str):
        return [{"role": role, "content": value}]
    return [value] if isinstance(value, dict) else value if isinstance(value, list) else None


def _usage(observation: Json) -> Usage:
    """The kinds of token in `usageDetails` should not overlap. The total shows whether they do."""
    details = _object(observation.get("usageDetails")) or _object(observation.get("usage"))
    if details.get("unit") not in (None, "TOKENS"):
        return Usage()
    fields = {**observation, **details}
    cache = [key for key in details if "cache" in key and "miss" not in key]
    writes = sorted((key for key in cache if "creation" in key or "write" in key), key=len)
    by_lifetime = [key for key in writes if "5m" in key or "1h" in key]
    written = count(details, *(key for key in writes if key not in by_lifetime))
    usage = Usage(
        input=count(details, "input", "input_tokens", "prompt_tokens"),
        output=count(details, "output", "output_tokens", "completion_tokens"),
        cache_read=count(details, *(key for key in cache if key not in writes)),
        cache_write=max(written or 0, _sum(details, by_lifetime)) if writes else None,
    )
    if not usage.tokens:
        return Usage(count(fields, "promptTokens"), count(fields, "completionTokens"))
    total = count(details, "total", "total_tokens")
    if total is not None and total < usage.tokens:
        usage = usage.without_cache()
    others = details.keys() - {*cache, "input_tokens", "output_tokens"}
    for side in ("output", "input"):
        extra = _sum(details, [key for key in others if key.startswith(f"{side}_")])
        if side == "output":
            extra = extra or _sum(
                details, [k for k in others if "reasoning" in k or "thought" in k]
            )
        if (extra := extra if total is None else min(extra, total - usage.tokens)) > 0:
            counts: Json = {side: (getattr(usage, side) or 0) + extra}
            usage = replace(usage, **counts)
    return usage


def _sum(details: Json, keys: list[str]) -> int:
    return sum(count(details, key) or 0 for key in keys if not isinstance(details[key], dict))
