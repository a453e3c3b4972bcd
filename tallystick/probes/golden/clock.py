"""Finds the dates, times and durations in a line that came from the clock.

Two quick runs share these, so comparing the runs does not show them. A date or a duration that
the program computed is a result, so only those that fit the time of the run count.
"""

import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

Span = tuple[int, int]

_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y_%m_%d", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d/%m/%y"),
    *("%d.%m.%Y", "%d-%m-%Y", "%d %B %Y", "%d %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%B %d, %Y"),
    *("%b %d, %Y", "%b %d %Y", "%b %d", "%Y-%m"),
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?"
_ZONE = r"(?:Z| ?[-+]\d\d:?\d\d| [A-Z]{3,4}\b)?"
_AFTER_A_DATE = rf"(?:(?:[T _:-]|, | at )(?:{_TIME}|\d\d[-_]?\d\d[-_]?\d\d){_ZONE}(?: 20\d\d)?)?"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
_TIME_OF_DAY = re.compile(rf"(?<![\d:]){_TIME}")
_EPOCH = re.compile(r"(?<![\d.])(\d{10})(?:\d{3}){0,3}(?:\.\d+)?(?!\d)")
_TIMING = re.compile(
    r"(?i)elapsed|\btook\b|duration|wall|\bcpu|run[ _]?time|time[ _]taken|latency"
    r"|(?:total|execution|compute|solve|build) time|^\W*time\W+[\d.]+ ?[mµun]?s\w*\W*$"
    r"|^(?:real|user|sys)\b|\bin [\d.]+ ?[mµun]?s|\([\d.]+ ?[mµun]?s\)|^ok\s"
)
_DURATION = re.compile(
    r"(?<![\w.])(?:0:00:|00:00:|0m)?(\d+(?:\.\d+)?(?:e-\d+)?)"
    r"(?: ?(ns|[µu]s|ms|milliseconds?|s|secs?|seconds?)\b)?"
)
_TIMING_KEY = re.compile(r"(?i)(?:elapsed|took|duration|wall|cpu|time|real|user|sys)[\w ]*\W*$")
_SECONDS = {"n": 1e-9, "µ": 1e-6, "u": 1e-6, "m": 1e-3}


class Clock:
    """The time during which a command ran."""

    def __init__(self, started: float, ended: float) -> None:
        self._started, self._ended = started, ended
        self._longest = (ended - started) * (os.cpu_count() or 1)
        moments = [
            datetime.fromtimestamp(at, zone) for at in (started, ended) for zone in (UTC, None)
        ]
        self._offsets = {0.0, (moments[1].astimezone().utcoffset() or timedelta()).total_seconds()}
        written = {moment.strftime(form) for moment in moments for form in _DATES}
        dates = "|".join(
            re.sub(r"(?<!\d)0(?=\d)", "[0 ]?", re.escape(date))
            for date in sorted(written, key=len, reverse=True)
        )
        self._date = re.compile(
            rf"{_WEEKDAY}(?<!\d)(?<!\d\.)(?:{dates})(?!\d|-\d\d\b|,? \d{{4}}\b){_AFTER_A_DATE}"
        )

    def spans(self, line: str) -> Iterator[Span]:
        yield from (match.span() for match in self._date.finditer(line))
        for match in _TIME_OF_DAY.finditer(line):
            if self._is_now(match[0]):
                yield match.span()
        for match in _EPOCH.finditer(line):
            if self._started - 1 <= int(match[1]) <= self._ended + 1:
                yield match.span()
        for match in _DURATION.finditer(line) if _TIMING.search(line) else ():
            if match[2] or _TIMING_KEY.search(line, 0, match.start()):
                in_ms = not match[2] and re.search(r"ms\W*$", line[: match.start()])
                scale = _SECONDS.get("m" if in_ms else (match[2] or "s")[0], 1)
                if float(match[1]) * scale <= self._longest:
                    yield match.span()

    def _is_now(self, written: str) -> bool:
        hour, minute, second = [*map(int, re.findall(r"\d+", written)), 0][:3]
        if written.endswith("M"):
            hour = hour % 12 + 12 * written.endswith("PM")
        early = 1 if written.count(":") == 2 else 60
        return any(
            (hour * 3600 + minute * 60 + second - offset - self._started + early) % 86400
            <= self._ended - self._started + early
            for offset in self._offsets
        )
