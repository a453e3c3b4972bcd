"""Tokens and cost, with input, cache reads and cache writes that never overlap."""

from dataclasses import dataclass, replace

from tallystick.importers.fields import Json, amount, count, label, part, parts
from tallystick.ledger.entry import NANO
from tallystick.streams.prices import Metered

_TOKEN_FIELDS = ("input", "output", "cache_read", "cache_write")
_TERMS = ("speed", "service_tier", "inference_geo")


@dataclass(frozen=True, slots=True)
class Usage(Metered):
    advisors: tuple[tuple[str | None, "Usage"], ...] = ()
    """Calls to other models that were made within this one and are not in its counts, by model."""

    @property
    def has_tokens(self) -> bool:
        return (self.input, self.output, self.cache_read, self.cache_write) != (None,) * 4

    def without_cache(self) -> "Usage":
        """For formats whose input count includes the cache."""
        if self.input is None or not self.cached:
            return self
        if self.input < self.cached:
            # Some gateways pass on a provider's count that leaves the cache out already.
            return self
        return replace(self, input=self.input - self.cached)

    def with_reasoning(self, total: int | None, reasoning: int | None = None) -> "Usage":
        """Adds reasoning that a stated total shows the output to leave out, as Gemini's does."""
        if total is None or not self.input or self.output is None:
            return self
        hidden = total - self.tokens
        if reasoning is None and hidden == self.cached:
            return self
        hidden = hidden if reasoning is None else min(hidden, reasoning)
        return replace(self, output=self.output + hidden) if hidden > 0 else self

    def sold_as(self, *holders: Json) -> "Usage":
        """With the price modifiers that it lacks, from the first of these objects that has each."""
        found: Json = {
            name: value
            for holder in reversed(holders)
            for name in _TERMS
            if getattr(self, name) is None and (value := label(holder, name))
        }
        return replace(self, **found) if found else self

    def largest(self, other: "Usage") -> "Usage":
        """Field by field, of two reports of one call."""
        names = (*_TOKEN_FIELDS, "hour_cache_write", "web_searches", "usd")
        pairs = {name: (getattr(self, name), getattr(other, name)) for name in names}
        fields: Json = {name: b if a is None else max(a, b or 0) for name, (a, b) in pairs.items()}
        fields |= {name: getattr(other, name) or getattr(self, name) for name in _TERMS}
        advisors = max(self.advisors, other.advisors, key=lambda a: sum(u.tokens for _, u in a))
        return replace(self, advisors=advisors, **fields)

    def beyond(self, counted: list["Usage"]) -> "Usage":
        """What a run's total holds that its calls do not."""
        rest: Json = {}
        for name in _TOKEN_FIELDS:
            if (total := getattr(self, name)) is not None:
                rest[name] = max(total - sum(getattr(c, name) or 0 for c in counted), 0)
        if self.usd is not None:
            nano = round(self.usd * NANO) - sum(round((c.usd or 0) * NANO) for c in counted)
            rest["usd"] = max(nano, 0) / NANO
        calls = max(self.calls - sum(c.calls for c in counted), 0)
        if not counted:
            return replace(self, calls=calls, **rest)
        terms: Json = {name: getattr(self, name) for name in (*_TERMS, "seller")}
        return Usage(calls=calls, **terms, **rest)


def provider_usage(usage: Json) -> Usage:
    """The `usage` of a response from OpenAI, Anthropic or a gateway that imitates them."""
    details = part(usage, "prompt_tokens_details") or part(usage, "input_tokens_details")
    fields = {**usage, **{key: value for key, value in details.items() if value is not None}}
    read = Usage(
        input=count(usage, "prompt_tokens", "input_tokens"),
        output=count(usage, "completion_tokens", "output_tokens"),
        cache_read=count(
            fields,
            "cache_read_input_tokens",
            "cached_tokens",
            "cached_input_tokens",
            "cache_read_tokens",
            "prompt_cache_hit_tokens",
        ),
        cache_write=count(
            fields,
            "cache_creation_input_tokens",
            "cache_creation_tokens",
            "cache_write_tokens",
            "cache_write_input_tokens",
        ),
        hour_cache_write=hour_cache_write(fields),
        web_searches=count(part(usage, "server_tool_use"), "web_search_requests"),
        usd=amount(usage, "cost", "cost_usd"),
        advisors=advisors(usage),
    ).sold_as(usage)
    from_anthropic = "prompt_tokens" not in usage and (
        "cache_read_input_tokens" in usage or "cache_creation_input_tokens" in usage
    )
    output = part(usage, "completion_tokens_details") or part(usage, "output_tokens_details")
    reasoning = count({**usage, **output}, "reasoning_tokens", "reasoning_output_tokens")
    read = read if from_anthropic else read.without_cache()
    return read.with_reasoning(count(usage, "total_tokens"), reasoning)


def response_usage(response: Json) -> Usage:
    """OpenAI states the service tier beside the usage, and Anthropic inside it."""
    return provider_usage(part(response, "usage")).sold_as(response)


def hour_cache_write(usage: Json) -> int | None:
    lifetimes = part(usage, "cache_creation") or part(usage, "cache_creation_token_details")
    return count(lifetimes, "ephemeral_1h_input_tokens")


def advisors(usage: Json) -> tuple[tuple[str | None, Usage], ...]:
    """Of Anthropic's iterations, the advisor's alone are left out of the usual counts."""
    return tuple(
        (label(iteration, "model"), provider_usage(iteration))
        for iteration in parts(usage, "iterations")
        if iteration.get("type") == "advisor_message"
    )
