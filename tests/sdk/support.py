"""What the SDK's tests share."""

import subprocess
import sys
import textwrap
import threading
from concurrent.futures import Future
from contextlib import closing, contextmanager

from tallystick.ledger.content import open_content
from tallystick.ledger.entry import Entry
from tallystick.streams.client.connect import connect
from tests.support import eventually

POLICY = """
[checks.low]
surprise_rate = 0

[tools]
low = ["look", "bash(git log*)"]
reversible = ["edit"]
irreversible = ["refund"]
costly = ["train"]
"""


def entries(location, kind=None, fleet="default"):
    """Each entry, with its content beside its data."""
    with closing(connect(location)) as ledger:
        records = list(ledger.reader().records(fleet, content=True))
    found = [Entry.decode(record.body) for record in records]
    for entry, record in zip(found, records, strict=True):
        entry.data |= open_content(record.content) or {}
    return [entry for entry in found if kind in (None, entry.type)]


def field(location, kind, name):
    return [entry.data.get(name) for entry in entries(location, kind)]


def waiting(ledger, run, count=1):
    """The ids of the run's requests, once there are that many."""

    def requests():
        status = ledger.status(run)
        return status and len(status.requests) >= count and list(status.requests)

    return eventually(requests)


def background(function, *args, **options):
    """A daemon, so that a test that fails leaves nothing waiting for ever."""
    future = Future()

    def work():
        try:
            future.set_result(function(*args, **options))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


@contextmanager
def agent(script, *words, **options):
    """A process of its own, with `tallystick` imported and `words` in `sys.argv`."""
    source = "import sys, tallystick\n" + textwrap.dedent(script)
    command = [sys.executable, "-c", source, *map(str, words)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Effects(list):
    """Tools that note what they were called with."""

    def look(self, **args):
        self.append(("look", args))
        return "seen"

    def edit(self, **args):
        self.append(("edit", args))

    def refund(self, **args):
        self.append(("refund", args))
        return "paid"

    def train(self, **args):
        self.append(("train", args))
