"""What several commands share."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from tallystick.ledger.errors import DamagedFleetError, InputError
from tallystick.render.text import printable

if TYPE_CHECKING:
    from tallystick.queries.database import Database
    from tallystick.streams.client.connection import Connection, Receipt, Sender


def opened(args: argparse.Namespace, *, create: bool = False) -> "closing[Connection]":
    """The ledger that the arguments name. Only a command that records may create one."""
    from tallystick.streams.client.connect import connect

    return closing(connect(args.ledger, create=create))


@contextmanager
def queried(args: argparse.Namespace, *, by_fleet: bool = False) -> Iterator["Database"]:
    """The ledger's views, once `--fleet` is known to be neither misspelt nor damaged.

    A command that shows all fleets `by_fleet`, adding nothing up, shows the sound ones first and
    fails afterwards.
    """
    from tallystick.queries.database import Database

    with opened(args) as ledger, Database(ledger.reader()) as database:
        if args.fleet is not None or not by_fleet:
            database.require_fleet(args.fleet)
        yield database
        if args.fleet is None and database.damaged:
            raise DamagedFleetError(
                f"not every fleet is shown: {'; '.join(database.damaged.values())}"
            )


def record(
    ledger: "Connection", events: Sequence[dict[str, Any]], sender: "Sender"
) -> "Sequence[Receipt]":
    """For a command's own events, of which none should be refused."""
    receipts = ledger.submit(events, sender)
    for receipt in receipts:
        if receipt.error:
            raise InputError(receipt.error)
    return receipts


def add_format_option(parser: argparse.ArgumentParser, *others: str) -> None:
    parser.add_argument(
        "--format", choices=["text", "json", *others], default="text", help="default: text"
    )


def warn(message: str) -> None:
    print(printable(message), file=sys.stderr)


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, if that is a terminal. Yields the function that advances it."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        bar = bars.add_task(description, total=total)
        yield lambda amount: bars.advance(bar, amount)
