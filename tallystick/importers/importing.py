"""One import from start to end: read the logs, then record their events in a ledger."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from tallystick.importers.collect import Collector
from tallystick.importers.fields import clean
from tallystick.importers.files import find_files
from tallystick.importers.follow import Follower, follow_stream
from tallystick.importers.notes import ImportNotes
from tallystick.importers.record import Recorder
from tallystick.importers.registry import plugins
from tallystick.importers.summary import Summary
from tallystick.importers.unpack import STANDARD_INPUT, members, stream_members
from tallystick.ledger.errors import UsageError
from tallystick.streams.client.connection import Connection, Progress, Sender
from tallystick.streams.prices import Prices

_POLL_SECONDS = 0.5


@dataclass(slots=True)
class Import:
    """What to import and how. Its methods open the ledger only once the paths are known good."""

    paths: list[str]
    connect: Callable[[], AbstractContextManager[Connection]]
    user: str
    summary: Summary
    fleet: str
    policy: Mapping[str, Any] | None = None
    prices: Prices = field(default_factory=Prices)
    tags: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.fleet or clean(self.fleet, 512) != self.fleet:
            raise UsageError("--fleet must be 1 to 512 printable characters")
        plugins()

    def once(self, progress: Progress, *, finished: bool = False) -> None:
        """Import the logs as they are. `finished` says that their sessions are over."""
        files = find_files(path for path in self.paths if path != STANDARD_INPUT)
        with self._opened(finished) as (collector, recorder):
            # One file may be an archive of any number of logs.
            with progress("Reading", len(files) if len(files) > 1 else None) as advance:
                if STANDARD_INPUT in self.paths:
                    collector.read_all(stream_members(sys.stdin.buffer))
                for source, paths in files.items():
                    collector.read_all(members(source, paths))
                    advance(1)
            with progress("Scoring", len(collector.spool)) as advance:
                recorder.record(advance)
            self.summary.left_open = not finished and recorder.left_sessions_open()

    def follow_input(self) -> None:
        """Import standard input as it comes, until it is closed."""
        if len(self.paths) > 1:
            raise UsageError("--follow takes either standard input or paths")
        with self._opened() as (collector, recorder):
            follow_stream(collector, sys.stdin.buffer, recorder.record)

    def follow_files(self, stopped: threading.Event) -> None:
        """Import the logs as they grow, until `stopped` is set."""
        with self._opened() as (collector, recorder):
            follower = Follower(collector, self.paths)
            self.summary.warn(f"following {', '.join(self.paths)}; press Ctrl-C to stop")
            while not stopped.is_set():
                follower.poll()
                recorder.record()
                time.sleep(_POLL_SECONDS)
            follower.stop()
            recorder.record()

    @contextmanager
    def _opened(self, finished: bool = False) -> Iterator[tuple[Collector, Recorder]]:
        with (
            self.connect() as ledger,
            closing(
                Collector(self.summary, self.fleet, self.prices, ImportNotes.of(ledger))
            ) as reading,
        ):
            sender = Sender(self.user, mode="imported")
            recorder = Recorder(
                reading, ledger, sender, self.policy, finish_sessions=finished, tags=self.tags
            )
            yield reading, recorder
