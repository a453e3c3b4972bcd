"""Tokens and cost, with input, cache reads and cache writes that never overlap."""

from dataclasses import dataclass, replace

from tallystick.importers.fields import Json, amount, count, part
from tallystick.ledger.entry import NANO

_TOKEN_FIELDS = ("input", "output", "cache_read", "cache_write")


@dataclass(frozen=True, slots=True)
class Usage:
    """None is not recorded, which is not zero."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    hour_cache_write: int | None = None
    """The part of `cache_write` that is kept for an hour, at a higher price."""
    usd: float | None = None
    calls: int = 1

    @property
    def cached(self) -> int:
        return (self.cache_read or 0) + (self.cache_write or 0)

    @property
    def tokens(self) -> int:
        return (self.input or 0) + (self.output or 0) + self.cached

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

    def largest(self, other: "Usage") -> "Usage":
        """Field by field, of two reports of one call."""
        names = (*_TOKEN_FIELDS, "hour_cache_write", "usd")
        pairs = {name: (getattr(self, name), getattr(other, name)) for name in names}
        return replace(
            self,
            **{name: b if a is None else max(a, b or 0) for name, (a, b) in pairs.items()},
        )

    def beyond(self, counted: list["Usage"]) -> "Usage":
        """What a run's total holds that its calls do not."""
        rest: Json = {}
        for name in _TOKEN_FIELDS:
            if (total := getattr(self, name)) is not None:
                rest[name] = max(total - sum(getattr(c, name) or 0 for c in counted), 0)
        if self.usd is not None:
            nano = round(self.usd * NANO) - sum(round((c.usd or 0) * NANO) for c in counted)
            rest["usd"] = max(nano, 0) / NANO
        return Usage(calls=max(self.calls - sum(c.calls for c in counted), 0), **rest)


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
        hour_cache_write=count(part(usage, "cache_creation"), "ephemeral_1h_input_tokens"),
        usd=amount(usage, "cost", "cost_usd"),
    )
    from_anthropic = "prompt_tokens" not in usage and (
        "cache_read_input_tokens" in usage or "cache_creation_input_tokens" in usage
    )
    return read if from_anthropic else read.without_cache()
