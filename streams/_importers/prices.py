"""What calls cost when the log does not say: the user's table first, then genai-prices."""

import re
import tomllib
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from tallystick.ledger._errors import UsageError
from tallystick.ledger._times import to_datetime
from tallystick.streams._importers.usage import Usage
from tallystick.streams._text import decode_text

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# A call with no time gets the latest prices. The clock would change its cost between imports.
_UNDATED = datetime(2100, 1, 1, 12, tzinfo=UTC)
_BEDROCK = re.compile(r"(^|\.)(anthropic|amazon|meta|mistral)\.")

_Rate = Annotated[float, Field(strict=True, ge=0, le=1e6)]


class Rates(BaseModel):
    """US dollars for a million tokens."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    input: _Rate
    output: _Rate
    cache_read: _Rate | None = None
    cache_write: _Rate | None = None
    cache_write_1h: _Rate | None = None

    def cost(self, usage: Usage) -> float | None:
        """None if the call used a kind of token that has no rate."""
        for_hour = _kept_an_hour(usage) if self.cache_write_1h is not None else 0
        priced = [
            (usage.input, self.input),
            (usage.output, self.output),
            (usage.cache_read, self.cache_read),
            ((usage.cache_write or 0) - for_hour, self.cache_write),
            (for_hour, self.cache_write_1h),
        ]
        if any(tokens and rate is None for tokens, rate in priced):
            return None
        return sum((tokens or 0) * (rate or 0) for tokens, rate in priced) / 1e6


class Prices:
    def __init__(self, own: dict[str, Rates] | None = None) -> None:
        self._own = {pattern.lower(): rates for pattern, rates in (own or {}).items()}

    def estimate(self, model: str, usage: Usage, at: int | None) -> float | None:
        names = (model.lower(), model.lower().rpartition("/")[2])
        exact = [self._own[name] for name in names if name in self._own]
        matched = [r for key, r in self._own.items() if any(fnmatchcase(n, key) for n in names)]
        if own := exact or matched:
            return own[0].cost(usage)
        # A recorded cost of 0 often means a model on the user's own machines: no list price fits.
        return None if usage.usd == 0 else _list_price(model, usage, at)


def load_prices(path: Path) -> Prices:
    try:
        tables = tomllib.loads(decode_text(path.read_bytes()))
        return Prices(TypeAdapter(dict[str, Rates]).validate_python(tables))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: not TOML: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(
            f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}. A price table has one "
            'section a model, with its name in quotes: ["gpt-4.1"]'
        ) from None


def _kept_an_hour(usage: Usage) -> int:
    return min(usage.hour_cache_write or 0, usage.cache_write or 0)


def _list_price(model: str, usage: Usage, at: int | None) -> float | None:
    from genai_prices import Usage as Tokens

    if (listed := _listed(model)) is None:
        return None
    provider, info = listed
    # Rates step up with the size of one request, so a total is priced as so many mean calls.
    calls = max(usage.calls, 1)
    means = [(n or 0) / calls for n in (usage.input, usage.cache_read, usage.cache_write)]
    fresh, read, written = map(round, means)
    mean = Tokens(
        input_tokens=fresh + read + written,
        output_tokens=round((usage.output or 0) / calls),
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=_kept_an_hour(usage) // calls,
    )
    when = _UNDATED if at is None else to_datetime(at)
    price = info.calc_price(mean, provider, genai_request_timestamp=when).total_price
    return float(price * calls) if price or not usage.tokens else None


@lru_cache(maxsize=1024)
def _listed(model: str) -> "tuple[Provider, ModelInfo] | None":
    from genai_prices.data_snapshot import get_snapshot

    route, _, name = model.rpartition("/")
    sellers = ["aws"] if _BEDROCK.search(name) else []
    for seller in (*sellers, *route.split("/"), None):
        try:
            return get_snapshot().find_provider_model(name, None, seller or None, None)
        except LookupError:
            continue
    return None
