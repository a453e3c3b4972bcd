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


def _command(verb: str, names: list[str], fleet: str, ledger: str | None, *options: str) -> str:
    words = [f"--fleet={fleet}", *([f"--ledger={ledger}"] if ledger else []), *options]
    dashed = any(name.startswith("-") for name in names)
    return shlex.join(
        ["tallystick", *verb.split(), *([*words, "--", *names] if dashed else [*names, *words])]
    )


def answering_commands(row: Item, ledger: str | None) -> dict[str, str]:
    def line(verb: str, *options: str) -> str:
        names = [row["run"], *([row["action"]] if row["action"] else [])]
        return _command(verb, names, row["fleet"], ledger, *options)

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


def correcting_command(answer: Item, ledger: str | None, reviewer: str | None) -> str | None:
    """The command that changes a verdict, or takes back an approval while it is unused."""
    options = [f"--replaces={answer['seq']}", *([f"--reviewer={reviewer}"] if reviewer else [])]
    if answer["kind"] == "judged":
        names = [answer["name"], "right" if answer["wrong"] else "wrong"]
        options.append(f"--basis={answer['basis']}")
        return _command("audit record", names, answer["fleet"], ledger, *options)
    if answer["status"] != "unused":
        return None
    return _command("reject", [answer["run"], answer["action"]], answer["fleet"], ledger, *options)


def answer_lines(answer: Item, now: datetime) -> Iterator[str]:
    if answer["kind"] == "judged":
        verb = "reported" if answer["basis"] == "report" else "judged"
        yield f"{verb} {'wrong' if answer['wrong'] else 'right'}  run {answer['name']}"
    else:
        yield f"approved {answer['tool']}, {answer['status']}  run {answer['name']}"
    age = duration(max((now - answer["occurred_at"]).total_seconds(), 0))
    fields = {"fleet": answer["fleet"], "action": answer["action"]}
    fields["by"] = f"{answer['reviewer']}, {age} ago"
    fields["change" if answer["kind"] == "judged" else "take back"] = answer["correct"]
    yield from _labelled(fields)


def item_lines(item: Item, now: datetime) -> Iterator[str]:
    what = {
        "approval": f"approve {item['tool']}?",
        "escalation": "resume or halt?",
        "reservation": f"what did {item['tool']} cost?",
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
    yield from _labelled(fields | item["choices"])


def _labelled(fields: Item) -> Iterator[str]:
    for label, text in fields.items():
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
