"""Times. Inside the ledger a time is whole microseconds since the Unix epoch."""

import re
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from email.utils import parsedate_to_datetime

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_EPOCH_TEXT = re.compile(r"\d{9,19}(\.\d+)?")
_YEAR_FIRST = re.compile(r"^(\d{4})[/.](\d\d)[/.](\d\d)")
_NAMED_UTC = re.compile(r"\s*(UTC|GMT|Z)$")
_SPACED_OFFSET = re.compile(r"\s*(?:UTC|GMT)?\s*([+-]\d\d(:?\d\d)?)$")
_LEAP_SECOND = re.compile(r"(?:(?<=\d\d:\d\d:)|(?<=[Tt]\d{4}))60(?!\d)")
_AGE = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?([a-zA-Z]+)(?: ago)?", re.ASCII)
_AGE_UNITS = {
    name: size
    for size, names in {
        SECOND: "s sec second seconds",
        MINUTE: "m min minute minutes",
        HOUR: "h hour hours",
        DAY: "d day days",
        7 * DAY: "w week weeks",
        365 * DAY: "y year years",
    }.items()
    for name in names.split()
}
_LONGEST = 80
_EXAMPLE = "write it like 2026-03-01T09:30:00Z"


def now() -> int:
    return time.time_ns() // 1000


def to_datetime(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def format_time(micros: int) -> str:
    return to_datetime(micros).isoformat().replace("+00:00", "Z")


def parse_time(value: object) -> int:
    """Read RFC 3339, its common misspellings, RFC 2822 or a Unix time. A zone is required."""
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return _from_unix(float(value) if isinstance(value, Decimal) else value)
    if not isinstance(value, str):
        raise ValueError(f"not a time; {_EXAMPLE}")
    text = value.strip()
    if len(text) > _LONGEST:
        raise ValueError(f"too long for a time; {_EXAMPLE}")
    if _EPOCH_TEXT.fullmatch(text):
        return _from_unix(float(text) if "." in text else int(text))
    ordinary = _LEAP_SECOND.sub("59", text)
    if (moment := _from_text(ordinary)) is None:
        raise ValueError(f"cannot read the time {text[:60]!r}; {_EXAMPLE}")
    if moment.tzinfo is None:
        raise ValueError(f"the time {text!r} has no zone that is certain; {_EXAMPLE}")
    if not 1 < moment.year < 9999:
        raise ValueError(f"the time {text!r} is out of range")
    if ordinary != text:
        if "23:59" not in (f"{moment:%H:%M}", f"{moment.astimezone(UTC):%H:%M}"):
            raise ValueError(f"the time {text!r} has a leap second, which only 23:59 can have")
        # Unix time has no leap seconds. The instant before keeps both the day and the order.
        moment = moment.replace(microsecond=SECOND - 1)
    return from_datetime(moment)


def parse_when(text: str, present: int | None = None) -> int:
    """The moment that a person names: a time, a date, or an age such as `7d` before `present`.

    A date is its first instant. Without a zone, dates and times are in UTC, as the ledger's days
    are, so that the same words mean the same on every machine.
    """
    present = now() if present is None else present
    text = text.strip()
    today = present - present % DAY
    named = {"now": present, "today": today, "yesterday": today - DAY}
    if text.lower() in named:
        return named[text.lower()]
    # A capital M would be months to some and minutes to others.
    if (age := _AGE.fullmatch(text)) and age[2] != "M" and age[2].lower() in _AGE_UNITS:
        return max(0, present - round(Decimal(age[1]) * _AGE_UNITS[age[2].lower()]))
    moment = _from_text(text) if len(text) <= _LONGEST else None
    if moment and moment.tzinfo is None and not _EPOCH_TEXT.fullmatch(text):
        return parse_time(moment.replace(tzinfo=UTC).isoformat())
    try:
        return parse_time(text)
    except ValueError:
        raise ValueError(
            f"{text[:60]!r} is not a time (2026-03-01T09:30Z), a date (2026-03-01) "
            "or an age (90m, 12h, 7d, 4w)"
        ) from None


def _from_unix(number: float) -> int:
    """From 1973 to 5138, the size of a Unix time tells seconds from their thousandths."""
    for per_second in (1, 10**3, 10**6, 10**9):
        if 10**8 * per_second <= number < 10**11 * per_second:
            return round(number * SECOND // per_second)
    raise ValueError(f"the number is not a Unix time; {_EXAMPLE}")


def _from_text(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    tidied = _YEAR_FIRST.sub(r"\1-\2-\3", text.upper())
    tidied = _SPACED_OFFSET.sub(r"\1", _NAMED_UTC.sub("+00:00", tidied))
    try:
        return datetime.fromisoformat(tidied)
    except ValueError:
        pass
    try:
        return parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
