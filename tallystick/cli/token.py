import argparse
import json
import sys
from typing import TYPE_CHECKING

from tallystick.cli.common import opened, warn
from tallystick.cli.main import add_ledger_option

if TYPE_CHECKING:
    from tallystick.server.tokens import RemoteTokens, Tokens


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    create = actions.add_parser("create", help="print a new token, this once")
    create.add_argument("name", help="recorded as the sender, and as the reviewer")
    create.add_argument(
        "--role",
        required=True,
        choices=["agent", "supervisor", "reviewer", "admin"],
        help="an agent reports and asks; a supervisor's checks also resume runs; a reviewer reads, "
        "approves and judges; an admin may do anything",
    )
    create.add_argument(
        "--fleet", action="append", help="limit it to this fleet; may be repeated (default: all)"
    )
    listing = actions.add_parser("list", help="list the tokens")
    listing.add_argument("--format", choices=["text", "json"], default="text")
    revoke = actions.add_parser("revoke", help="stop a token from working, at once")
    revoke.add_argument("name", help="as `tallystick token list` shows it")
    for action in (create, listing, revoke):
        add_ledger_option(action)


def run(args: argparse.Namespace) -> int:
    from tallystick.server.tokens import tokens_of

    with opened(args, create=args.action == "create") as ledger:
        tokens = tokens_of(ledger)
        if args.action == "create":
            first = not tokens.exist
            print(tokens.create(args.name, args.role, args.fleet))
            warn("Keep it: only its hash is stored. Clients read it from TALLYSTICK_TOKEN.")
            if first:
                warn(
                    "This is the first token: the server now refuses every client without one, on "
                    "this machine too.\nA live hook without one denies every tool call until you "
                    "install it again with --token-file."
                )
        elif args.action == "revoke":
            tokens.revoke(args.name)
            warn(f"Revoked {args.name}.")
        else:
            _list(tokens, args.format)
    return 0


def _list(tokens: "Tokens | RemoteTokens", form: str) -> None:
    from tallystick.render.tables import write_table

    if form == "json":
        print(json.dumps(tokens.listing(), indent=2))
        return
    rows = [
        [token["name"], token["role"], ", ".join(token["fleets"] or ["(all)"]), token["created_at"]]
        for token in tokens.listing()
    ]
    write_table(["name", "role", "fleets", "created"], rows, sys.stdout)
