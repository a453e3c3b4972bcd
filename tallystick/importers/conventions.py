"""What a span's attributes say, under the GenAI conventions or OpenInference."""

from dataclasses import replace
from typing import Literal

from tallystick.importers.fields import Json, amount, count, label, unquoted
from tallystick.importers.messages import prose
from tallystick.importers.spans import Span
from tallystick.importers.tools import Call, Result
from tallystick.importers.usage import Usage
from tallystick.ledger.times import SECOND

Kind = Literal["model", "tool", "agent", "other"]

_KINDS: dict[str, Kind] = {
    "chat": "model",
    "text_completion": "model",
    "generate_content": "model",
    "llm": "model",
    "call_llm": "model",
    "execute_tool": "tool",
    "tool": "tool",
    "invoke_agent": "agent",
    "invoke_workflow": "agent",
    "agent": "agent",
}
_COSTS = (
    "llm.cost.total",
    "gen_ai.usage.cost",
    "operation.cost",
    "gen_ai.usage.total_cost",
    "gen_ai.cost.total_cost",
    "gen_ai.cost.total",
)
_PARTIAL_COSTS = (
    ("llm.cost.prompt", "gen_ai.usage.input_cost", "gen_ai.cost.input_cost"),
    ("llm.cost.completion", "gen_ai.usage.output_cost", "gen_ai.cost.output_cost"),
)
# What was served comes before what was asked for.
_TERMS = [
    f"{vendor}.{side}"
    for side in ("usage", "response", "request")
    for vendor in ("gen_ai", "openai", "gen_ai.openai", "anthropic", "gen_ai.anthropic")
]


def kind(span: Span) -> Kind | None:
    """None for a span that has nothing to do with agents."""
    stated = label(span.attributes, "openinference.span.kind", "gen_ai.operation.name")
    if span.attributes.get("mcp.method.name") == "tools/call":
        return "tool"
    return _KINDS.get(stated.lower(), "other") if stated else None


def agent(span: Span) -> str | None:
    return label(span.attributes, "gen_ai.agent.name")


def model(span: Span) -> str | None:
    return label(span.attributes, "gen_ai.response.model", "gen_ai.request.model", "llm.model_name")


def usage(span: Span) -> Usage | None:
    """In both conventions the input count includes the cache."""
    fields = span.attributes
    spent = Usage(
        input=count(
            fields,
            "gen_ai.usage.input_tokens",
            "gen_ai.usage.prompt_tokens",
            "llm.token_count.prompt",
        ),
        output=count(
            fields,
            "gen_ai.usage.output_tokens",
            "gen_ai.usage.completion_tokens",
            "llm.token_count.completion",
        ),
        cache_read=count(
            fields,
            "gen_ai.usage.cache_read.input_tokens",
            "gen_ai.usage.cache_read_input_tokens",
            "gen_ai.usage.input_tokens.cached",
            "llm.token_count.prompt_details.cache_read",
        ),
        cache_write=count(
            fields,
            "gen_ai.usage.cache_creation.input_tokens",
            "gen_ai.usage.cache_write.input_tokens",
            "gen_ai.usage.cache_creation_input_tokens",
            "llm.token_count.prompt_details.cache_write",
        ),
        hour_cache_write=count(fields, *(k for k in fields if "ephemeral_1h" in k)),
        web_searches=count(fields, *(k for k in fields if k.endswith(".web_search_requests"))),
        usd=amount(fields, *_COSTS),
        speed=label(fields, *(f"{holder}.speed" for holder in _TERMS)),
        service_tier=label(fields, *(f"{holder}.service_tier" for holder in _TERMS)),
        seller=label(fields, "gen_ai.provider.name", "gen_ai.system", "llm.provider"),
    )
    if spent.usd is None:
        costs = [amount(fields, *names) for names in _PARTIAL_COSTS]
        if any(costs):
            spent = replace(spent, usd=sum(cost or 0 for cost in costs))
    asked = unquoted(fields.get("llm.invocation_parameters"))
    spent = spent.without_cache().sold_as(asked if isinstance(asked, dict) else {})
    total = count(
        fields, "gen_ai.usage.total_tokens", "llm.token_count.total", "llm.usage.total_tokens"
    )
    reasoning = count(
        fields,
        "gen_ai.usage.reasoning.output_tokens",
        "gen_ai.usage.reasoning_tokens",
        "llm.token_count.completion_details.reasoning",
    )
    return spent.with_reasoning(total, reasoning) if spent.has_tokens or spent.usd else None


def response_id(span: Span) -> str | None:
    return label(span.attributes, "gen_ai.response.id")


def is_mcp(span: Span) -> bool:
    return "mcp.method.name" in span.attributes


def tool_call(span: Span) -> tuple[Call, Result]:
    fields = span.attributes
    tool = label(fields, "gen_ai.tool.name", "tool.name") or span.name.removeprefix(
        "execute_tool "
    ).removeprefix("tools/call ")
    args = _first(
        fields,
        "gen_ai.tool.call.arguments",
        "gen_ai.tool.args",
        "input.value",
        "gcp.vertex.agent.tool_call_args",
    )
    output = _first(
        fields,
        "gen_ai.tool.call.result",
        "output.value",
        "gcp.vertex.agent.tool_response",
        "gen_ai.output",
    )
    seconds = (span.end - span.start) / SECOND if span.start and span.end else None
    return Call(tool or "tool", args), Result(
        None if output is None else prose(output),
        ok=not span.failed and "error.type" not in fields,
        seconds=seconds if seconds is not None and 0 <= seconds < 1e9 else None,
    )


def request(span: Span) -> str:
    """The last thing that the user said before this model call."""
    return "".join(_said(span.attributes, "user", "input", "gen_ai.prompt")[-1:])


def reply(span: Span) -> str:
    said = "\n".join(_said(span.attributes, "assistant", "output", "gen_ai.completion"))
    # any-agent writes a reply's text, or else its tool calls, under one name.
    other = label(span.attributes, "gen_ai.output") or ""
    return said or ("" if '"tool.name"' in other else other)


def _first(fields: Json, *keys: str) -> object:
    return next((fields[key] for key in keys if key in fields), None)


def _said(fields: Json, role: str, side: str, older: str) -> list[str]:
    messages = unquoted(fields.get(f"gen_ai.{side}.messages"))
    if isinstance(messages, list):
        return [
            prose(message.get("parts", message.get("content")))
            for message in messages
            if isinstance(message, dict) and message.get("role") == role
        ]
    said = []
    for template in (f"llm.{side}_messages.{{}}.message.", f"{older}.{{}}."):
        index = 0
        while f"{(prefix := template.format(index))}role" in fields:
            if fields[f"{prefix}role"] == role:
                keys = (f"{prefix}content", f"{prefix}contents.0.message_content.text")
                said.append(label(fields, *keys) or "")
            index += 1
    return said
