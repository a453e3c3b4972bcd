"""`tallystick inbox`: what waits for a person, riskiest first, with the commands that answer it."""

import argparse
import json
import shlex
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from tallystick.cli.common import add_format_option, queried, warn
from tallystick.render.text import printable

if TYPE_CHECKING:
    from tallystick.ledger.reader import LogReader

Item = dict[str, Any]

_WAITING = """
    SELECT * FROM inbox
    WHERE coalesce(fleet = $fleet, true)
    ORDER BY risk DESC NULLS LAST, waiting_since, fleet, seq
"""
_OUT_OF_MINUTES = """
    SELECT fleet, agent, cap FROM budgets
    WHERE resource = 'human_minutes' AND remaining = 0 AND coalesce(fleet = $fleet, true)
"""
_PROSE = ("reason", "evidence", "undo")
_MARGIN = 13


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fleet", help="only this fleet (default: all)")
    add_format_option(parser)


def run(args: argparse.Namespace) -> int:
    from tallystick.render.tables import plain

    now = datetime.now(UTC)
    with queried(args, by_fleet=True) as database:
        rows = database.rows(_WAITING, {"fleet": args.fleet})
        spent = database.rows(_OUT_OF_MINUTES, {"fleet": args.fleet})
        items = [{**row, "request": _request(database.reader, row)} for row in rows]
        for item in items:
            item["choices"] = _choices(item, args.ledger)
        if args.format == "json":
            print(json.dumps(plain(items), indent=2))
        else:
            blocks = ["\n".join(_lines(item, now)) for item in items]
            where = " in the fleets that can be read" * bool(database.damaged and not args.fleet)
            print(printable("\n\n".join(blocks)) or f"Nothing waits for a person{where}.")
    for row in spent:
        whose = f"agent {row['agent']} in fleet" if row["agent"] else "fleet"
        warn(
            f"the {row['cap']:g} reviewer minutes of {whose} {row['fleet']} are spent: new risky "
            "calls wait, and are not listed, until the cap is raised or its period ends"
        )
    return 0


def _request(reader: "LogReader", row: Item) -> Item | None:
    """What the agent asked for; None if it is no request, or its content was redacted."""
    from tallystick.ledger.content import open_content
    from tallystick.ledger.entry import NANO, Entry
    from tallystick.ledger.reader import record_at

    if row["proposal"] is None:
        return None
    record = record_at(reader, row["fleet"], row["proposal"])
    entry, content = Entry.decode(record.body), open_content(record.content)
    if entry.content is not None and content is None:
        return None
    estimate = entry.data.get("estimate_nano_usd")
    return {
        **dict.fromkeys(_PROSE),
        "args": {},
        **(content or {}),
        "paths": entry.data.get("paths"),
        "estimate_usd": None if estimate is None else estimate / NANO,
    }


def _choices(row: Item, ledger: str | None) -> dict[str, str]:
    from tallystick.ledger.decisions import DELIVER_TOOL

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


def _lines(item: Item, now: datetime) -> Iterator[str]:
    from tallystick.render.wording import duration, money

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
    fields |= {"because": item["reason"], "waiting": times}
    if item["reserved_usd"] is not None:
        fields["reserved"] = money(item["reserved_usd"])
    if request := item["request"]:
        # Arguments are shown as JSON, where no character can pass for another.
        fields["arguments"] = json.dumps(request["args"])
        fields |= {name: _prose(request[name]) for name in _PROSE}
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
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
