"""Writes an evidence bundle, for a fleet or one run, where it can harm nothing."""

import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

from tallystick.ledger.bundle import bundle_lines
from tallystick.ledger.errors import InputError, UsageError
from tallystick.ledger.files import open_private
from tallystick.ledger.keys import KEYS_FILE
from tallystick.ledger.reader import LogReader, damaged_fleet, unknown_fleet
from tallystick.ledger.seals import parse_seals
from tallystick.ledger.store.sqlite_file import LOG_FILE
from tallystick.streams.client.connection import Connection

_BUNDLE_START = b'{"bundle": '


def bundle(
    ledger: Connection, fleet: str | None, run: str | None, *, content: bool
) -> Iterator[str]:
    """The lines of a bundle, under a new seal."""
    log = ledger.reader()
    fleet, seqs = _run_entries(log, run, fleet) if run else (_only_fleet(log, fleet), None)
    note = next((n for n in ledger.seal() if parse_seals(n)[0].head.fleet == fleet), None)
    if note is None:
        raise damaged_fleet(fleet)
    return (f"{line}\n" for line in bundle_lines(ledger.reader(), note, seqs, content=content))


def check_output(path: Path) -> None:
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


def write_bundle(path: Path, lines: Iterable[str]) -> bool:
    """Returns whether it replaced an earlier bundle, which stays until the new one is whole."""
    if path.exists() and not path.is_file():
        with path.open("w") as pipe:
            pipe.writelines(lines)
        return False
    path = path.resolve()
    replaces = path.exists() and path.stat().st_size > 0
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
    return replaces


def _only_fleet(log: LogReader, named: str | None) -> str:
    fleets = [head.fleet for head in log.heads()]
    if not fleets:
        raise InputError("the ledger has no fleet yet")
    if named is not None and named not in fleets:
        raise unknown_fleet(named, fleets)
    if named is None and len(fleets) > 1:
        raise UsageError(f"choose one of the fleets {', '.join(fleets)} with --fleet")
    return named or fleets[0]


def _run_entries(log: LogReader, run: str, fleet: str | None) -> tuple[str, list[int]]:
    from tallystick.queries.database import Database
    from tallystick.queries.incidents.history import find_run, gather

    with Database(log) as database:
        fleet, run = find_run(database, run, fleet)
        return fleet, gather(database, fleet, run).seqs()
