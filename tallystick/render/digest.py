"""The digest in words, for a terminal or a chat tool."""

from collections.abc import Callable, Iterator

from tallystick.render import chat
from tallystick.render.text import counted
from tallystick.render.trends import MEASURES, NOTHING, span
from tallystick.render.wording import Row, moment

_COUNTS = {
    "waiting": "waiting for a person",
    "wrong": "judged wrong",
    "risky": "delivered at high risk",
    "stopped": "stopped",
}


def digest_lines(digest: Row) -> list[str]:
    return [*_summary(digest, str), *_runs(digest, str, str, None)]


def digest_message(digest: Row, console: str) -> str:
    runs = _runs(digest, chat.code, chat.prose, console)
    return "\n".join([*_summary(digest, chat.code), *runs, f"{console}/"])


def _summary(digest: Row, name: Callable[[str], str]) -> Iterator[str]:
    totals, counts = digest["totals"], digest["counts"]
    yield f"Tallystick, {span(digest)}, in {counted(counts['fleets'], 'fleet')}"
    if counts["simulated"]:
        yield f"Simulated: {counted(counts['simulated'], 'run')}."
    for fleet in digest["damaged"]:
        yield f"The fleet {name(fleet)} is damaged and left out: run tallystick verify."
    for measure in MEASURES:
        figure, interval = measure.amount(totals)
        if figure != NOTHING:
            size, verdict, _ = measure.change(totals["change"])
            change = f"; {size} on the period before, {verdict}" if size else ""
            interval = interval and f", 95% interval {interval}"
            yield f"{measure.label}: {figure}{interval}{change}"
    if totals["change"] and totals["change"]["delivered"] is None:
        starts = moment(digest["history_starts"])
        yield f"The history starts at {starts}, so it has only part of the period before."
    found = [f"{counts[key]:,} {words}" for key, words in _COUNTS.items() if counts[key]]
    yield f"Runs: {', '.join(found)}." if found else "No run calls for a look."
    if counts["open"] or counts["audits"]:
        yield f"Still open: {counted(counts['open'], 'run')}, {counted(counts['audits'], 'audit')}."


def _runs(
    digest: Row, name: Callable[[str], str], prose: Callable[[str], str], console: str | None
) -> Iterator[str]:
    for row in digest["runs"]:
        fleet, run = row["fleet"], row["run"]
        where = f" in {name(fleet)}" * (digest["counts"]["fleets"] > 1)
        reason = f": {prose(row['reason'])}" if row["reason"] else ""
        yield f"- {name(run)}{where} {_standing(row)}{reason}"
        if console and row["item"] is not None:
            yield "  " + chat.console_link(console, "inbox", fleet=fleet, item=row["item"])
        elif console:
            yield "  " + chat.console_link(console, "run", fleet=fleet, run=run)
    if more := digest["counts"]["notable"] - len(digest["runs"]):
        yield f"- and {more:,} more"


def _standing(row: Row) -> str:
    match row["why"]:
        case "waiting":
            return "waits for a person"
        case "wrong":
            return "was judged wrong"
        case "risky":
            return "was delivered at high risk"
    return "failed" if row["outcome"] == "failed" else f"is {row['state']}"
