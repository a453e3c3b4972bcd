import argparse
import sys
from contextlib import nullcontext
from pathlib import Path

from tallystick._cli.common import opened, warn
from tallystick.ledger._errors import InputError, UsageError
from tallystick.ledger._reader import LogReader


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        metavar="RUN",
        nargs="?",
        help="a run, with its forks, child runs and policies (default: the whole fleet)",
    )
    parser.add_argument("--fleet", help="needed only if there are several to choose from")
    parser.add_argument("--output", type=Path, metavar="FILE", help="default: standard output")
    parser.add_argument(
        "--without-content", action="store_true", help="leave out arguments, output and prose"
    )


def run(args: argparse.Namespace) -> int:
    from tallystick.ledger._bundle import bundle_lines
    from tallystick.ledger._seals import parse_seals

    with opened(args) as ledger:
        log = ledger.reader()
        fleet, seqs = _run_entries(log, args) if args.name else (_only_fleet(log, args.fleet), None)
        [note] = [note for note in ledger.seal() if parse_seals(note)[0].head.fleet == fleet]
        lines = bundle_lines(ledger.reader(), note, seqs, content=not args.without_content)
        with args.output.open("w") if args.output else nullcontext(sys.stdout) as output:
            output.writelines(f"{line}\n" for line in lines)
        warn(
            "Give the reader this public key by another way than the bundle:\n"
            f"  tallystick verify --bundle {args.output or 'FILE'} --key {log.verifier_key}"
        )
    return 0


def _only_fleet(log: LogReader, named: str | None) -> str:
    fleets = [head.fleet for head in log.heads()]
    if not fleets:
        raise InputError("the ledger has no fleet yet")
    if named is not None and named not in fleets:
        raise InputError(f"the ledger has no fleet {named}; it has {', '.join(fleets)}")
    if named is None and len(fleets) > 1:
        raise UsageError(f"choose one of the fleets {', '.join(fleets)} with --fleet")
    return named or fleets[0]


def _run_entries(log: LogReader, args: argparse.Namespace) -> tuple[str, list[int]]:
    from tallystick._forensics.history import find_run, gather
    from tallystick.queries._database import Database

    with Database(log) as database:
        fleet, name = find_run(database, args.name, args.fleet)
        return fleet, [entry.seq for entry in gather(log, database, fleet, name).entries]
