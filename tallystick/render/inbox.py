"""The inbox for a terminal, with the commands that answer each item."""

import json
import shlex
from collections.abc import Iterator
from datetime import datetime

from tallystick.ledger.decisions import DELIVER_TOOL
from tallystick.queries.inbox import PROSE, Item
from tallystick.render.text import text_of
from tallystick.render.wording import duration, money

_MARGIN = 13


def answering_commands(row: Item, ledger: str | None) -> dict[str, str]:
    def line(verb: str, *options: str) -> str:
        names = [row["run"], *([row["action"]] if row["action"] else [])]
        where = [f"--ledger={ledger}"] if ledger else []
        words = [f"--fleet={row['fleet']}", *where, *options]
        dashed = any(name.startswith("-") for name in names)
        return shlex.join(
            ["tallystick", verb, *([*words, "--", *names] if dashed else [*names, *words])]
        )

    if row["kind"] == "approval" and row["tool"] == DELIVER_TOOL:
        # Its argument is the hash of what is delivered, which no edit can change.
        return {"approve": line("approve"), "reject": line("reject")}
    if row["kind"] == "approval":
        edit = line("approve", "--args", json.dumps((row["request"] or {}).get("args", {})))
        return {"approve": line("approve"), "edit": edit, "reject": line("reject")}
    if row["kind"] == "reservation":
        return {"settle": line("settle", "--usd", str(row["reserved_usd"]))}
    seen = f"--seen={row['seq']}"
    return {"resume": line("resume", seen), "halt": line("halt", seen)}


def item_lines(item: Item, now: datetime) -> Iterator[str]:
    what = {
        "approval": f"approve {item['tool']}?",
        "escalation": "resume or halt?",
        "reservation": "what did it cost?",
    }[item["kind"]]
    risk = "no risk score" if item["risk"] is None else f"risk {item['risk']:.2f}"
    yield f"{what}  run {item['run']}, {risk}, {item['band']} band"
    times = f"for {duration(max((now - item['waiting_since']).total_seconds(), 0))}"
    if item["expires_at"]:
        times += f"; expires in {duration((item['expires_at'] - now).total_seconds())}"
    fields = {"fleet": item["fleet"], "agent": item["agent"], "action": item["action"]}
    fields |= {"runs in": item["cwd"], "its tree": item["root"]}
    fields |= {"because": item["reason"], "findings": item["findings"], "waiting": times}
    if item["reserved_usd"] is not None:
        fields["reserved"] = money(item["reserved_usd"])
    if request := item["request"]:
        # Arguments are shown as JSON, where no character can pass for another.
        fields["arguments"] = json.dumps(request["args"])
        fields |= {name: _prose(request[name]) for name in PROSE}
        fields["writes"] = request["paths"] and ", ".join(request["paths"])
        if request["estimate_usd"] is not None:
            fields["estimate"] = money(request["estimate_usd"])
    elif item["kind"] == "approval":
        fields["arguments"] = "(redacted)"
    for label, text in (fields | item["choices"]).items():
        if text:
            # A bar marks the lines of the agent's text, so that none can pass for one of ours.
            yield f"  {label}:".ljust(_MARGIN) + ("\n" + "|".rjust(_MARGIN)).join(text.splitlines())


def _prose(value: object) -> str:
    if value is None:
        return "(none given)"
    if isinstance(value, dict):
        return "\n".join(f"{name}: {_prose(item)}" for name, item in value.items())
    return text_of(value)


def minutes_spent(cap: Item) -> str:
    whose = f"agent {cap['agent']} in fleet" if cap["agent"] else "fleet"
    return (
        f"the {cap['cap']:g} reviewer minutes of {whose} {cap['fleet']} are spent: new risky "
        "calls wait, and are not listed, until the cap is raised or its period ends"
    )
