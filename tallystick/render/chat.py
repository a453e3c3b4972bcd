"""Alerts and digests as messages for a chat tool, in which users' text stays text."""

import html
import re
from typing import Any
from urllib.parse import urlencode

from tallystick.render.text import printable

_HEADLINES = {
    "band.changed": "entered the high band",
    "approval.requested": "waits for an approval",
    "run.escalated": "is paused and waits for a person",
    "budget.exhausted": "reached a budget",
}
_IN_INBOX = ("approval.requested", "run.escalated")


def console_link(console: str, page: str, **place: object) -> str:
    return f"{console}/#/{page}?{urlencode(place, errors='replace')}"


def alert_link(console: str, alert: dict[str, Any]) -> str:
    """Where a person can act on it: its item in the inbox, or else its place in the run."""
    fleet, seq = alert["fleet"], alert["seq"]
    if alert["type"] in _IN_INBOX and alert["mode"] == "live":
        return console_link(console, "inbox", fleet=fleet, item=seq)
    return console_link(console, "run", fleet=fleet, run=alert["run"], seq=seq)


def alert_text(alert: dict[str, Any]) -> str:
    shadow = " (shadow mode: not enforced)" * (alert["mode"] == "shadow")
    headline = f"{_HEADLINES[alert['type']]}{shadow}"
    lines = [
        f"Run {code(alert['run'])} in fleet {code(alert['fleet'])} {headline}: "
        + prose(alert["reason"])
    ]
    if call := alert.get("call"):
        lines.append(f"```\n{_inert(call['text'])}\n```")
        if call["cwd"]:
            lines.append(f"in {code(call['cwd'])}")
    return "\n".join([*lines, alert["url"]])


def code(text: str) -> str:
    """Between backticks, where chat tools make no link, mention or emphasis of it."""
    return f"`{' '.join(_inert(text).splitlines())}`"


def prose(text: str) -> str:
    """One of the ledger's own sentences, which may quote users' names.

    A word joiner, which has no width, breaks each mention and link.
    """
    text = html.escape(printable(" ".join(text.splitlines())), quote=False)
    for mark in ("@", "]", ":/", "www"):
        text = text.replace(mark, f"{mark}\u2060")
    return re.sub("`{3,}", "`", text)


def _inert(text: str) -> str:
    """Slack reads links and mentions from angle brackets, and has no escape for a backtick."""
    return html.escape(printable(text), quote=False).replace("`", "\u02cb")
