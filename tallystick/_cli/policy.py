"""`tallystick policy`: explains a policy file, puts one in force, or shows the one in force."""

import argparse
import json
import secrets
from pathlib import Path
from typing import Any

from tallystick._cli.common import opened, user_name, warn
from tallystick._cli.main import add_ledger_option
from tallystick._reports.text import printable
from tallystick.ledger._errors import InputError, UsageError

_IN_FORCE = """
    SELECT policy FROM segments.milestones
    WHERE fleet = $fleet AND type = 'policy.set' AND mode != 'imported'
    ORDER BY seq DESC LIMIT 1
"""


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="{check,set,show}")
    check = verbs.add_parser("check", help="say what a file means, or how it classes a call")
    check.add_argument("file", type=Path)
    check.add_argument("--tool", help="class a call of this tool (with --command, default: bash)")
    check.add_argument("--command", help="the call's command; it is parsed, never run")
    put = verbs.add_parser("set", help="put a file in force in a fleet")
    put.add_argument("file", type=Path)
    show = verbs.add_parser("show", help="print the policy in force, with every default")
    for verb in (put, show):
        verb.add_argument("--fleet", default="default")
    for verb in (check, put, show):
        add_ledger_option(verb)


def run(args: argparse.Namespace) -> int:
    {"check": _check, "set": _set, "show": _show}[args.verb](args)
    return 0


def _check(args: argparse.Namespace) -> None:
    from tallystick._cli import policy_words
    from tallystick.streams._policy_file import load_policy

    policy = load_policy(args.file)
    if args.tool is None and args.command is None:
        lines = policy_words.describe(policy)
    else:
        lines = policy_words.describe_call(policy, args.tool or "bash", args.command)
    print(printable("\n".join(lines)))
    for caution in policy_words.cautions(policy):
        warn(f"{args.file}: {caution}")


def _set(args: argparse.Namespace) -> None:
    from pydantic import TypeAdapter, ValidationError

    from tallystick._cli.policy_words import cautions
    from tallystick.governor._policy_file import policy_tables
    from tallystick.ledger._events import Name
    from tallystick.streams._connection import Sender
    from tallystick.streams._policy_file import load_policy

    policy = load_policy(args.file)
    try:
        TypeAdapter(Name).validate_python(args.fleet)
    except ValidationError as error:
        raise UsageError(f"--fleet: {error.errors()[0]['msg']}") from None
    change = {"id": f"policy-{secrets.token_hex(12)}", "type": "policy.set", "fleet": args.fleet}
    with opened(args, create=True) as ledger:
        event = {**change, "policy": policy_tables(policy)}
        [receipt] = ledger.submit([event], Sender(user_name(), "admin"))
    if receipt.error:
        raise InputError(receipt.error)
    print(printable(f"{args.file} is in force in fleet {args.fleet}, from entry {receipt.seq}"))
    for caution in cautions(policy):
        warn(f"{args.file}: {caution}")


def _show(args: argparse.Namespace) -> None:
    import tomli_w

    from tallystick.governor._policy import Policy
    from tallystick.governor._policy_file import policy_tables
    from tallystick.queries._database import Database

    with opened(args) as ledger, Database(ledger.reader()) as database:
        database.require_fleet(args.fleet)
        rows = database.rows(_IN_FORCE, {"fleet": args.fleet})
    tables: dict[str, Any] = json.loads(rows[0]["policy"]) if rows else policy_tables(Policy())
    print(printable(tomli_w.dumps(tables)), end="")
