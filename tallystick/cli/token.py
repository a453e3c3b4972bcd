import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from click import argument

from tallystick.cli.common import opened, show_as, warn
from tallystick.cli.options import ROLE, Group, format_option, option

if TYPE_CHECKING:
    from tallystick.server.tokens import RemoteTokens, Tokens


main = Group()


@main.command(help="Print a new token, this once.")
@argument("name", help="recorded as the sender, and as the reviewer")
@option(
    "--role",
    type=ROLE,
    required=True,
    help="an agent reports and asks; a supervisor's checks also resume runs; a reviewer reads, "
    "approves and judges; an admin may do anything",
)
@option("--fleet", multiple=True, help="limit it to this fleet; may be repeated (default: all)")
def create(name: str, role: Any, fleet: tuple[str, ...]) -> None:
    with _tokens(create=True) as tokens:
        first = not tokens.exist
        print(tokens.create(name, role, list(fleet) or None))
    warn("Keep it: only its hash is stored. Clients read it from TALLYSTICK_TOKEN.")
    if first:
        warn(
            "This is the first token: the server now refuses every client without one, on this "
            "machine too.\nA live hook without one denies every tool call until you install it "
            "again with --token-file."
        )


@main.command("list", help="List the tokens.")
@format_option()
def list_(form: str) -> None:
    with _tokens() as tokens:
        show_as(form, tokens.listing(), _print_table)


@main.command(help="Stop a token from working, at once.")
@argument("name", help="as `tallystick token list` shows it")
def revoke(name: str) -> None:
    with _tokens() as tokens:
        tokens.revoke(name)
    warn(f"Revoked {name}.")


@contextmanager
def _tokens(*, create: bool = False) -> Iterator["Tokens | RemoteTokens"]:
    from tallystick.server.tokens import tokens_of

    with opened(create=create) as ledger:
        yield tokens_of(ledger)


def _print_table(tokens: list[dict[str, Any]]) -> None:
    from tallystick.render.tables import write_table

    rows = [
        [token["name"], token["role"], ", ".join(token["fleets"] or ["(all)"]), token["created_at"]]
        for token in tokens
    ]
    write_table(["name", "role", "fleets", "created"], rows, sys.stdout)
