"""What calls cost when the log does not say: the user's table first, then genai-prices."""

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from tallystick.governor.policy.file import describe_faults, parse_toml
from tallystick.ledger.errors import UsageError
from tallystick.ledger.times import now, to_datetime
from tallystick.streams.sellers import Listing, is_local, listing, model_name
from tallystick.streams.text import read_text

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, TieredPrices

# A call with no time gets the latest prices. The clock would change its cost between imports.
_LATEST = datetime(2100, 1, 1, 12, tzinfo=UTC)
_FORM = (
    'A price table has one section a model, with its name in quotes, such as ["gpt-4.1"], '
    "and rates without quotes, such as input = 2.50"
)
_LISTED = (
    "input_mtok",
    "output_mtok",
    "cache_read_mtok",
    "cache_write_mtok",
    "cache_write_1h_mtok",
)

_STANDARD = frozenset({"standard", "default", "auto", "on_demand"})
_US_ONLY_SURCHARGE = 1.1
_CLAUDE_HOUR_WRITE = 2
"""Times the input rate."""

_Rate = Annotated[float, Field(strict=True, ge=0, le=1e6)]


@dataclass(frozen=True, slots=True)
class Metered:
    """All that the price of some model calls depends on. None is not recorded, and not zero."""

    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    hour_cache_write: int | None = None
    """The part of `cache_write` that is kept for an hour, at a higher price."""
    usd: float | None = None
    calls: int = 1
    web_searches: int | None = None
    speed: str | None = None
    service_tier: str | None = None
    """`batch` is one."""
    inference_geo: str | None = None
    seller: str | None = None
    """The provider, where it is recorded apart from the model's name."""

    @property
    def cached(self) -> int:
        return (self.cache_read or 0) + (self.cache_write or 0)

    @property
    def tokens(self) -> int:
        return (self.input or 0) + (self.output or 0) + self.cached

    @property
    def modifiers(self) -> dict[str, str]:
        """What sets the price apart from the standard one, in the terms of genai-prices."""
        stated = {"speed": self.speed, "service_tier": self.service_tier}
        return {
            "processing" if value.lower() == "batch" else name: value.lower()
            for name, value in stated.items()
            if value and value.lower() not in _STANDARD
        }


class Rates(BaseModel):
    """US dollars for a million tokens."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    input: _Rate
    output: _Rate
    cache_read: _Rate | None = None
    cache_write: _Rate | None = None
    cache_write_1h: _Rate | None = None
    web_searches: _Rate | None = None
    """For a thousand of them."""
    fast: _Rate | None = None
    """This and those below multiply the cost of a call at that speed or in that tier."""
    priority: _Rate | None = None
    flex: _Rate | None = None
    batch: _Rate | None = None


class Prices:
    def __init__(self, own: dict[str, Rates] | None = None) -> None:
        self._own = {model_name(pattern.lower()): rates for pattern, rates in (own or {}).items()}

    def estimate(self, model: str, usage: Metered, at: int | None) -> float | None:
        """US dollars, or None if no table knows every rate that applies."""
        names = (model_name(model.lower()), model.lower().rpartition("/")[2])
        exact = [self._own[name] for name in names if name in self._own]
        matched = [r for key, r in self._own.items() if any(fnmatchcase(n, key) for n in names)]
        if own := exact or matched:
            usd = _own_price(own[0], usage)
            if usd is None or not usage.web_searches or is_local(model, usage.seller):
                return usd
            if (rate := own[0].web_searches) is not None:
                return usd + rate * usage.web_searches / 1000
            searches = Metered(web_searches=usage.web_searches, calls=0, seller=usage.seller)
            fee = Prices().estimate(model, searches, at)
            return None if fee is None else usd + fee
        if is_local(model, usage.seller):
            return 0
        # A recorded cost of 0 often means a model on the user's own machines: no list price fits.
        if usage.usd == 0 or (listed := listing(model, usage.seller)) is None:
            return None
        # An undated call takes today's price, at one hour, since some sellers charge by the hour.
        when = to_datetime(now()).replace(hour=12, minute=0) if at is None else to_datetime(at)
        return _list_price(listed, usage, when)


def load_prices(path: Path) -> Prices:
    text = read_text(path)
    tables = parse_toml(text, str(path))
    try:
        return Prices(TypeAdapter(dict[str, Rates]).validate_python(tables))
    except ValidationError as error:
        faults = describe_faults(error, str(path), text, dict.fromkeys(tables, Rates.model_fields))
        raise UsageError(f"{faults}\n{_FORM}") from None


def _own_price(rates: Rates, usage: Metered) -> float | None:
    usd = _cost(
        usage, rates.input, rates.output, rates.cache_read, rates.cache_write, rates.cache_write_1h
    )
    factors = rates.model_dump(include={"fast", "priority", "flex", "batch"})
    for modifier in usage.modifiers.values():
        factor = factors.get(modifier)
        usd = None if usd is None or factor is None else usd * factor
    return usd


def _cost(usage: Metered, *rates: float | None) -> float | None:
    """Rates are in the order of `Rates`. None if the call used a kind of token that has none."""
    written = usage.cache_write or 0
    for_hour = 0 if rates[-1] is None else min(usage.hour_cache_write or 0, written)
    tokens = (usage.input, usage.output, usage.cache_read, written - for_hour, for_hour)
    used = [(count, rate) for count, rate in zip(tokens, rates, strict=True) if count]
    if any(rate is None for _, rate in used):
        return None
    return sum(count * (rate or 0) for count, rate in used) / 1e6


def _list_price(listed: Listing, usage: Metered, when: datetime) -> float | None:
    """The library's rates, with our own sum: its general one takes longer than recording a call."""
    info, modifiers = listed.model, usage.modifiers
    if modifiers and not listed.is_sellers_own:
        return None
    discount = 1.0
    if "processing" in modifiers and not _lists(info, {"processing": "batch"}, when):
        # The library dates batch prices from when it first looked. The discount is older.
        del modifiers["processing"]
        if not (discount := _batch_discount(info)):
            return None
    if not all(_lists(info, {name: value}, when) for name, value in modifiers.items()):
        return None
    prices = vars(info.get_prices(when, modifiers))
    if not any(prices.values()):
        return 0 if info.id.endswith(":free") else None
    # Rates step up with the size of one request, so a total is priced as so many mean calls.
    size = ((usage.input or 0) + usage.cached) / max(usage.calls, 1)
    input, output, read, write, write_1h = (_rate(prices.get(name), size) for name in _LISTED)
    if input is None:
        return None
    read, write = (input if rate is None else rate for rate in (read, write))
    is_claude = "claude" in info.id
    if write_1h is None and is_claude:
        write_1h = _CLAUDE_HOUR_WRITE * input
    usd = _cost(usage, input, output, read, write, write_1h)
    search, request = (
        _rate(prices.get(f"{fee}_kcount"), 0) for fee in ("web_searches", "requests")
    )
    if usd is None or (usage.web_searches and search is None):
        return None
    if is_claude and usage.inference_geo == "us":
        usd *= _US_ONLY_SURCHARGE
    fees = (usage.web_searches or 0) * (search or 0) + usage.calls * (request or 0)
    return usd * discount + fees / 1000


def _lists(info: "ModelInfo", modifier: dict[str, str], when: datetime) -> bool:
    return any(
        variant.when == modifier and (not variant.constraint or variant.constraint.active(when))
        for variant in info.price_variants or ()
    )


def _batch_discount(info: "ModelInfo") -> float:
    """The share of the standard price that a batch costs at the latest prices; 0 if unknown."""
    batch, standard = (
        _rate(vars(info.get_prices(_LATEST, context)).get("input_mtok"), 0)
        for context in ({"processing": "batch"}, None)
    )
    return batch / standard if batch and standard and batch < standard else 0


def _rate(price: "Decimal | TieredPrices | None", size: float) -> float | None:
    if price is None or isinstance(price, Decimal):
        return None if price is None else float(price)
    passed = [tier.price for tier in price.tiers if size > tier.start]
    return float(passed[-1] if passed else price.base)
