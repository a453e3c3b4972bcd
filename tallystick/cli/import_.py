"""`tallystick import`: records and scores the logs that agents have written."""

import argparse
import signal
import threading
from pathlib import Path

from tallystick.cli.common import opened, progress, warn
from tallystick.ledger.errors import UsageError
from tallystick.render.text import printable
from tallystick.streams.client.envelope import user_name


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
        help="the sessions and chats are over: finish their runs",
    )


def run(args: argparse.Namespace) -> int:
    from tallystick.governor.policy.file import policy_tables
    from tallystick.importers.importing import Import
    from tallystick.importers.summary import Summary
    from tallystick.importers.unpack import STANDARD_INPUT
    from tallystick.streams.policy_file import load_policy
    from tallystick.streams.prices import Prices, load_prices

    if args.follow and args.finished:
        raise UsageError("--finished is for logs that are complete, so it cannot go with --follow")
    summary = Summary(warn)
    logs = Import(
        args.paths,
        lambda: opened(args, create=True),
        user_name(),
        summary,
        args.fleet,
        policy_tables(load_policy(args.policy)) if args.policy else None,
        load_prices(args.prices) if args.prices else Prices(),
    )
    if not args.follow:
        logs.once(progress, finished=args.finished)
    elif STANDARD_INPUT in args.paths:
        logs.follow_input()
    else:
        stopped = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopped.set())
        logs.follow_files(stopped)
    for note in summary.notes():
        warn(note)
    print(*map(printable, summary.lines()), sep="\n")
    if not (summary.found_a_log or args.follow):
        warn("tallystick: found no log to import")
        return 1
    return 1 if summary.refused else 0
