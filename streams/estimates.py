"""Prices a report of usage that names its model and states no cost."""

from typing import Any

from tallystick.ledger.times import now

_METERED = {
    "input_tokens": "input",
    "output_tokens": "output",
    "cache_read_tokens": "cache_read",
    "cache_write_tokens": "cache_write",
    "hour_cache_write_tokens": "hour_cache_write",
    "web_searches": "web_searches",
}
_TERMS = {"provider": "seller"} | {
    name: name for name in ("calls", "speed", "service_tier", "inference_geo")
}


def add_estimate(usage: dict[str, Any], at: int | None) -> None:
    """`usage` has the fields of a `usage.recorded`. A `pricing` is its sender's last word."""
    if "usd" in usage or "pricing" in usage or "model" not in usage or not usage.keys() & _METERED:
        return
    # Imported here, so that events which need no price do not wait for the tables.
    from tallystick.streams.prices import Metered, Prices

    given = {ours: usage[name] for name, ours in (_METERED | _TERMS).items() if name in usage}
    usd = Prices().estimate(usage["model"], Metered(**given), now() if at is None else at)
    if usd is not None:
        usage |= {"usd": round(usd, 9), "pricing": "estimated"}
