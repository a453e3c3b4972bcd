import argparse
import os
import secrets
import sys
from collections.abc import Iterable
from pathlib import Path

from tallystick.cli.common import opened, warn
from tallystick.ledger.errors import InputError, UsageError
from tallystick.ledger.files import open_private
from tallystick.ledger.reader import LogReader

_BUNDLE_START = b'{"bundle": '


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        metavar="RUN",
        nargs="?",
        help="a run, with its forks, child runs and policies (default: the whole fleet)",
    )
    parser.add_argument("--fleet", help="needed only if there are several to choose from")
    parser.add_argument(
        "--output",
        type=Path,
        metavar="FILE",
        help="a new file, or an earlier bundle to replace (default: standard output)",
    )
    parser.add_argument(
        "--without-content", action="store_true", help="leave out arguments, output and prose"
    )


def run(args: argparse.Namespace) -> int:
    from tallystick.ledger.bundle import bundle_lines
    from tallystick.ledger.reader import damaged_fleet
    from tallystick.ledger.seals import parse_seals
    from tallystick.streams.copies import note_copy

    if args.output:
        _check_output(args.output)
    with opened(args) as ledger:
        log = ledger.reader()
        fleet, seqs = _run_entries(log, args) if args.name else (_only_fleet(log, args.fleet), None)
        note = next((n for n in ledger.seal() if parse_seals(n)[0].head.fleet == fleet), None)
        if note is None:
            raise damaged_fleet(fleet)
        lines = bundle_lines(ledger.reader(), note, seqs, content=not args.without_content)
        if args.output and not args.without_content:
            note_copy(log.ledger_id, "bundle", args.output)
        _write(args.output, (f"{line}\n" for line in lines))
        warn(
            "Give the reader this public key by another way than the bundle:\n"
            f"  tallystick verify --bundle {args.output or 'FILE'} --key {log.verifier_key}"
        )
    return 0


def _check_output(path: Path) -> None:
    from tallystick.ledger.keys import KEYS_FILE
    from tallystick.ledger.store.sqlite_file import LOG_FILE

    real = Path(os.path.realpath(path))
    # A new file does harm there too, if it takes a name that SQLite or the server looks for.
    for folder in (real.parent, *(above.parent for above in real.parents if above.name == "cache")):
        if (folder / LOG_FILE).exists() and (folder / KEYS_FILE).exists():
            raise UsageError(f"--output: {path} belongs to the ledger in {folder}; write elsewhere")
    if path.is_dir():
        raise UsageError(f"--output: {path} is a folder; name a file")
    if not path.parent.is_dir():
        raise UsageError(f"--output: there is no folder {path.parent}")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_BUNDLE_START)) not in (b"", _BUNDLE_START):
                raise UsageError(f"--output: {path} exists and is not a bundle; name another file")


def _write(path: Path | None, lines: Iterable[str]) -> None:
    if path is None:
        sys.stdout.writelines(lines)
    elif path.exists() and not path.is_file():
        with path.open("w") as pipe:
            pipe.writelines(lines)
    else:
        _replace(path.resolve(), lines)


def _replace(path: Path, lines: Iterable[str]) -> None:
    """An earlier bundle stays until the new one is whole."""
    earlier = path.stat() if path.exists() else None
    scratch = path.with_name(f".tallystick-export-{secrets.token_hex(4)}")
    try:
        with open(scratch, "x", opener=open_private) as file:
            file.writelines(lines)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        scratch.unlink(missing_ok=True)
    if earlier and earlier.st_size:
        warn(f"Replaced the earlier bundle in {path}.")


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
    from tallystick.queries.database import Database
    from tallystick.queries.incidents.history import find_run, gather

    with Database(log) as database:
        fleet, name = find_run(database, args.name, args.fleet)
        return fleet, [entry.seq for entry in gather(log, database, fleet, name).entries]
