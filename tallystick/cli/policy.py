"""`tallystick policy`: explains a policy file, puts one in force, or shows the one in force."""

import argparse
import contextlib
import json
from pathlib import Path
from typing import Any

from tallystick.cli.common import queried, record, warn
from tallystick.cli.main import add_ledger_option
from tallystick.ledger.errors import TallystickError, UsageError
from tallystick.render.text import printable
from tallystick.streams.client.envelope import new_event, user_name

_IN_FORCE = """
    SELECT policy FROM segments.milestones
    WHERE fleet = $fleet AND type = 'policy.set' AND mode != 'imported'
    ORDER BY seq DESC LIMIT 1
"""


def configure(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(dest="verb", required=True)

    def verb(name: str, about: str) -> Any:
        sub = verbs.add_parser(name, help=about, description=about)
        add_ledger_option(sub)
        return sub.add_argument

    add = verb("check", "say what a file means, or how it classes a call")
    add("file", type=Path, metavar="FILE", help="a policy, such as `tallystick init` writes")
    add("--tool", help="class a call of this tool (with --command, default: bash)")
    add("--command", help="the call's command; it is parsed, never run")

    add = verb("set", "put a file in force in a fleet")
    add("file", type=Path, metavar="FILE", help="it replaces the fleet's policy whole")
    add("--fleet", default="default", help="the fleet to govern (default: default)")

    add = verb("show", "print the policy in force, with every default")
    add("--fleet", default="default", help="whose policy (default: default)")


def run(args: argparse.Namespace) -> int:
    {"check": _check, "set": _set, "show": _show}[args.verb](args)
    return 0


def _check(args: argparse.Namespace) -> None:
    from tallystick.cli import policy_words
    from tallystick.streams.policy_file import load_policy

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

    from tallystick.cli.newness import recording
    from tallystick.cli.policy_words import cautions, dropped
    from tallystick.governor.policy.file import policy_tables
    from tallystick.ledger.events import Name
    from tallystick.streams.client.connection import Sender
    from tallystick.streams.policy_file import load_policy
    from tallystick.supervisor.policies import policy_in_force

    policy = load_policy(args.file)
    try:
        TypeAdapter(Name).validate_python(args.fleet)
    except ValidationError as error:
        raise UsageError(f"--fleet: {error.errors()[0]['msg']}") from None
    change = new_event("policy.set", fleet=args.fleet, policy=policy_tables(policy))
    with recording(args, warn, has_policy=True) as (ledger, note_fleet):
        note_fleet(args.fleet)
        losses: list[str] = []
        # A policy that cannot be read here can still be replaced.
        with contextlib.suppress(TallystickError):
            losses += dropped(policy_in_force(ledger, args.fleet), policy)
        [receipt] = record(ledger, [change], Sender(user_name(), "admin"))
    print(printable(f"{args.file} is in force in fleet {args.fleet}, from entry {receipt.seq}"))
    for caution in (*losses, *cautions(policy)):
        warn(f"{args.file}: {caution}")


def _show(args: argparse.Namespace) -> None:
    import tomli_w

    from tallystick.governor.policy.file import policy_tables
    from tallystick.governor.policy.settings import Policy

    with queried(args) as database:
        rows = database.rows(_IN_FORCE, {"fleet": args.fleet})
    tables: dict[str, Any] = json.loads(rows[0]["policy"]) if rows else policy_tables(Policy())
    print(printable(tomli_w.dumps(tables)), end="")
