"""What several commands share."""

import argparse
import getpass
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from tallystick._reports.text import printable

if TYPE_CHECKING:
    from tallystick.streams._connection import Connection


def opened(args: argparse.Namespace, *, create: bool = False) -> "closing[Connection]":
    """The ledger that the arguments name. Only a command that records may create one."""
    from tallystick._connect import connect

    return closing(connect(args.ledger, create=create))


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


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
