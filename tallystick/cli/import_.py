"""`tallystick import`: records and scores the logs that agents have written."""

import argparse
import signal
import sys
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from tallystick.cli.common import opened, progress, user_name, warn
from tallystick.ledger.errors import UsageError
from tallystick.render.text import printable

if TYPE_CHECKING:
    from tallystick.importers.collect import Collector
    from tallystick.importers.record import Recorder

_POLL_SECONDS = 0.5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a file, folder, glob or archive; - is standard input",
    )
    parser.add_argument(
        "--fleet", default="default", help="for runs that name no fleet (default: %(default)s)"
    )
    parser.add_argument("--policy", type=Path, metavar="FILE", help="score under this policy")
    parser.add_argument("--prices", type=Path, metavar="FILE", help="your own price table, in TOML")
    parser.add_argument("--follow", action="store_true", help="keep reading as the logs grow")
    parser.add_argument(
        "--finished",
        action="store_true",
        help="the Claude Code and Codex sessions are over: finish their runs",
    )


def run(args: argparse.Namespace) -> int:
    from tallystick.governor.policy.file import policy_tables
    from tallystick.importers.collect import Collector
    from tallystick.importers.fields import clean
    from tallystick.importers.files import find_files
    from tallystick.importers.follow import follow_stream
    from tallystick.importers.memory import Memory
    from tallystick.importers.record import Recorder
    from tallystick.importers.summary import Summary
    from tallystick.importers.unpack import STANDARD_INPUT
    from tallystick.streams.client.connection import Sender
    from tallystick.streams.policy_file import load_policy
    from tallystick.streams.prices import Prices, load_prices

    if not args.fleet or clean(args.fleet, 512) != args.fleet:
        raise UsageError("--fleet must be 1 to 512 printable characters")
    if args.follow and args.finished:
        raise UsageError("--finished is for logs that are complete, so it cannot go with --follow")
    piped = STANDARD_INPUT in args.paths
    if args.follow and piped and len(args.paths) > 1:
        raise UsageError("--follow takes either standard input or paths")
    policy = policy_tables(load_policy(args.policy)) if args.policy else None
    prices = load_prices(args.prices) if args.prices else Prices()
    named = [word for word in args.paths if word != STANDARD_INPUT]
    files = {} if args.follow else find_files(named)
    summary = Summary(warn)
    with (
        opened(args, create=True) as ledger,
        closing(Collector(summary, args.fleet, prices, Memory.of(ledger))) as collector,
    ):
        sender = Sender(user_name(), mode="imported")
        recorder = Recorder(collector, ledger, sender, policy, finish_sessions=args.finished)
        if not args.follow:
            _import(collector, recorder, files, piped)
            summary.left_open = not args.finished and recorder.left_sessions_open()
        elif piped:
            follow_stream(collector, sys.stdin.buffer, recorder.record)
        else:
            _follow(collector, recorder, named)
    for note in summary.notes():
        warn(note)
    print(*map(printable, summary.lines()), sep="\n")
    if not (summary.found_a_log or args.follow):
        warn("tallystick: found no log to import")
        return 1
    return 1 if summary.refused else 0


def _import(
    collector: "Collector", recorder: "Recorder", files: dict[str, list[Path]], piped: bool
) -> None:
    from tallystick.importers.unpack import members, stream_members

    # One file may be an archive of any number of logs.
    with progress("Reading", len(files) if len(files) > 1 else None) as advance:
        if piped:
            collector.read_all(stream_members(sys.stdin.buffer))
        for source, paths in files.items():
            collector.read_all(members(source, paths))
            advance(1)
    with progress("Scoring", len(collector.spool)) as advance:
        recorder.record(advance)


def _follow(collector: "Collector", recorder: "Recorder", words: list[str]) -> None:
    from tallystick.importers.follow import Follower

    stopped = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopped.set())
    follower = Follower(collector, words)
    warn(f"following {', '.join(words)}; press Ctrl-C to stop")
    while not stopped.is_set():
        follower.poll()
        recorder.record()
        time.sleep(_POLL_SECONDS)
    follower.stop()
    recorder.record()
