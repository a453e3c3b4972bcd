"""Opening the ledger and talking to the user, as most commands do."""

import json
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from tallystick.cli.options import given
from tallystick.ledger.errors import DamagedFleetError
from tallystick.render.text import printable

if TYPE_CHECKING:
    from tallystick.queries.database import Database
    from tallystick.streams.client.connection import Connection


def location() -> str:
    """Where the ledger is: `--ledger`, or its default."""
    from tallystick.streams.client.connect import resolve_location

    return resolve_location(given("--ledger"))


def opened(*, create: bool = False) -> "closing[Connection]":
    """The ledger. Only a command that records may create one."""
    from tallystick.streams.client.connect import connect

    return closing(connect(given("--ledger"), create=create))


@contextmanager
def queried(fleet: str | None, *, by_fleet: bool = False) -> Iterator["Database"]:
    """The ledger's views, once `fleet` is known to be neither misspelt nor damaged.

    A command that shows all fleets `by_fleet`, adding nothing up, shows the sound ones first and
    fails afterwards.
    """
    from tallystick.queries.database import Database

    with opened() as ledger, Database(ledger.reader()) as database:
        if fleet is not None or not by_fleet:
            database.require_fleet(fleet)
        yield database
        if fleet is None and database.damaged:
            raise DamagedFleetError(
                f"not every fleet is shown: {'; '.join(database.damaged.values())}"
            )


def show(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def show_as(form: str, result: Any, as_text: Callable[[Any], object]) -> None:
    """Prints `result` as JSON, or has `as_text` print it."""
    if form == "json":
        print(json.dumps(result, indent=2))
    else:
        as_text(result)


def show_page(html: str) -> None:
    """As character references, a page reads the same whatever the output's encoding."""
    print(html.encode("ascii", "xmlcharrefreplace").decode(), end="")


def warn(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def say(text: str) -> None:
    """In one write, since threads share the stream. A closed terminal must not end the run."""
    with suppress(OSError):
        sys.stderr.write(f"tallystick: {printable(text)}\n")
        sys.stderr.flush()


def stop_on_signal() -> threading.Event:
    """An event that Ctrl-C or SIGTERM sets, in place of ending the process."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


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
