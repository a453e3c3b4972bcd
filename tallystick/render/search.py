"""What a search found, in a terminal."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from tallystick.render.text import counted

ERASED = "Content that was redacted is not searched."


def search_lines(found: dict[str, Any]) -> Iterator[str]:
    listed = 0
    for (fleet, run), group in groupby(found["matches"], itemgetter("fleet", "run")):
        matches = list(group)
        listed += 1
        agent = matches[0]["agent"]
        yield f"{run}  (fleet {fleet}{f', agent {agent}' if agent else ''})"
        for match in matches:
            what = (match["tool"] or match["type"]) + " failed" * bool(match["failed"])
            what += " proposed" * (match["type"] == "action.proposed")
            excerpt = " ".join(match["excerpt"].splitlines())
            yield f"  {match['seq']:>6}  {match['occurred_at']:%Y-%m-%d %H:%M}  {what}: {excerpt}"
        if more := matches[0]["in_run"] - len(matches):
            yield f"  {'':6}  and {more:,} more"
        yield ""
    if not found["entries"]:
        yield "Nothing matches."
    else:
        total = f"{counted(found['entries'], 'entry')} in {counted(found['runs'], 'run')}"
        part = f", of which the newest {listed:,} are listed" * (listed < found["runs"])
        yield f"{total}{part}. Times are UTC."
        if len(found["matches"]) < found["entries"]:
            yield "--all lists every one."
