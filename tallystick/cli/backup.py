import argparse
from pathlib import Path

from tallystick.cli.common import opened, warn
from tallystick.ledger.errors import UsageError
from tallystick.render.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", type=Path, metavar="FOLDER", help="a new or empty folder")
    parser.add_argument(
        "--without-keys",
        action="store_true",
        help="for an auditor: the copy can be read and verified, but not written or sealed",
    )


def run(args: argparse.Namespace) -> int:
    from contextlib import closing

    from tallystick.ledger.store.backup import backing_up
    from tallystick.ledger.store.sqlite import SqliteLog
    from tallystick.server.tokens import Tokens
    from tallystick.streams.copies import note_copy
    from tallystick.verification import verify_log

    with opened(args) as ledger:
        if ledger.folder is None:
            raise UsageError("backup copies a folder ledger: run it where the folder is")
        with backing_up(ledger.folder, args.target, keys=not args.without_keys) as draft:
            note_copy(ledger.reader().ledger_id, "backup", args.target)
            # Copied tokens would bring back those revoked since, and none would let everyone in.
            if Tokens(ledger.folder).exist:
                Tokens(draft).require()
                warn(
                    "tokens are not copied: a server on the copy refuses everyone until it has some"
                )
            with closing(SqliteLog(draft)) as copy:
                fleets, problems = verify_log(copy)
    problems += [f"fleet {fleet.fleet}: {fault}" for fleet in fleets for fault in fleet.problems]
    if problems:
        warn(f"{args.target} was written, but does not verify: {problems[0]}")
        return 1
    entries = sum(fleet.entries for fleet in fleets)
    print(printable(f"{args.target}: {entries:,} entries, verified"))
    return 0
