"""What calls cost when the log does not say: the user's table first, then genai-prices."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from tallystick.governor.policy.file import describe_faults, parse_toml
from tallystick.importers.usage import Usage
from tallystick.ledger.errors import UsageError
from tallystick.ledger.times import to_datetime
from tallystick.streams.text import read_text

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, TieredPrices

# A call with no time gets the latest prices. The clock would change its cost between imports.
_UNDATED = datetime(2100, 1, 1, 12, tzinfo=UTC)
_BEDROCK = re.compile(r"(^|\.)(anthropic|amazon|meta|mistral)\.")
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

_Rate = Annotated[float, Field(strict=True, ge=0, le=1e6)]


class Rates(BaseModel):
    """US dollars for a million tokens."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    input: _Rate
    output: _Rate
    cache_read: _Rate | None = None
    cache_write: _Rate | None = None
    cache_write_1h: _Rate | None = None


class Prices:
    def __init__(self, own: dict[str, Rates] | None = None) -> None:
        self._own = {pattern.lower(): rates for pattern, rates in (own or {}).items()}

    def estimate(self, model: str, usage: Usage, at: int | None) -> float | None:
        names = (model.lower(), model.lower().rpartition("/")[2])
        exact = [self._own[name] for name in names if name in self._own]
        matched = [r for key, r in self._own.items() if any(fnmatchcase(n, key) for n in names)]
        if own := exact or matched:
            return _cost(usage, *dict(own[0]).values())
        # A recorded cost of 0 often means a model on the user's own machines: no list price fits.
        return None if usage.usd == 0 else _list_price(model, usage, at)


def load_prices(path: Path) -> Prices:
    text = read_text(path)
    tables = parse_toml(text, str(path))
    try:
        return Prices(TypeAdapter(dict[str, Rates]).validate_python(tables))
    except ValidationError as error:
        faults = describe_faults(error, str(path), text, dict.fromkeys(tables, Rates.model_fields))
        raise UsageError(f"{faults}\n{_FORM}") from None


def _cost(usage: Usage, *rates: float | None) -> float | None:
    """Rates are in the order of `Rates`. None if the call used a kind of token that has none."""
    written = usage.cache_write or 0
    for_hour = 0 if rates[-1] is None else min(usage.hour_cache_write or 0, written)
    tokens = (usage.input, usage.output, usage.cache_read, written - for_hour, for_hour)
    used = [(count, rate) for count, rate in zip(tokens, rates, strict=True) if count]
    if any(rate is None for _, rate in used):
        return None
    return sum(count * (rate or 0) for count, rate in used) / 1e6


def _list_price(model: str, usage: Usage, at: int | None) -> float | None:
    """The library's rates, with our own sum: its general one takes longer than recording a call."""
    if (info := _listed(model)) is None:
        return None
    listed = vars(info.get_prices(_UNDATED if at is None else to_datetime(at)))
    # Rates step up with the size of one request, so a total is priced as so many mean calls.
    size = ((usage.input or 0) + usage.cached) / max(usage.calls, 1)
    input, output, read, write, write_1h = (_rate(listed.get(name), size) for name in _LISTED)
    if input is None or (output is None and usage.output):
        return None
    read, write = (input if rate is None else rate for rate in (read, write))
    return _cost(usage, input, output, read, write, write_1h) or (None if usage.tokens else 0)


def _rate(price: "Decimal | TieredPrices | None", size: float) -> float | None:
    if price is None or isinstance(price, Decimal):
        return None if price is None else float(price)
    passed = [tier.price for tier in price.tiers if size > tier.start]
    return float(passed[-1] if passed else price.base)


@lru_cache(maxsize=1024)
def _listed(model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    route, _, name = model.rpartition("/")
    sellers = ["aws"] if _BEDROCK.search(name) else []
    for seller in (*sellers, *route.split("/"), None):
        try:
            return get_snapshot().find_provider_model(name, None, seller or None, None)[1]
        except LookupError:
            continue
    return None
