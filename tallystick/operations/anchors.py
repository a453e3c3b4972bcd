"""Anchors: seals that are kept outside the ledger. Makes them, files them and reads them back."""

import time
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

from tallystick.ledger.errors import InputError
from tallystick.ledger.files import write_durably
from tallystick.ledger.reader import unknown_fleet
from tallystick.ledger.seals import Seal, parse_seals
from tallystick.streams.client.connection import Connection
from tallystick.streams.text import read_text


def seal_fleets(ledger: Connection, only: str | None) -> tuple[list[str], list[str]]:
    """The signed notes, and the names of the fleets that are too damaged to seal."""
    # Imported here, so that an outsider who verifies a bundle loads no storage.
    from tallystick.streams.client.recording import fleet_names

    known = fleet_names(ledger)
    notes = {parse_seals(note)[0].head.fleet: note for note in ledger.seal()}
    fleets = sorted({*known, *notes})
    chosen = [fleet for fleet in fleets if only in (None, fleet)]
    if only is not None and not chosen:
        raise unknown_fleet(only, fleets)
    damaged = [fleet for fleet in chosen if fleet not in notes]
    return [notes[fleet] for fleet in chosen if fleet in notes], damaged


def write_anchors(seals: list[str], folder: Path) -> Iterator[Path]:
    """Yields each new file. A file is one note, as other programs expect, and is public."""
    kept = {path.name.rpartition("-")[2] for path in folder.glob("*.anchor")}
    for note in seals:
        ending = f"{sha256(note.encode()).hexdigest()[:12]}.anchor"
        if ending not in kept:
            folder.mkdir(parents=True, exist_ok=True)
            path = folder / f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{ending}"
            write_durably(path, note.encode(), mode=0o666)
            yield path


def read_anchors(path: Path) -> list[Seal]:
    seals = []
    for file in sorted(path.glob("[!.]*")) if path.is_dir() else [path]:
        try:
            seals += parse_seals(read_text(file))
        except InputError as error:
            raise InputError(f"{file}, {error}") from None
    if not seals:
        raise InputError(f"{path} holds no seal")
    return seals


def read_key(given: str | None) -> str | None:
    if given is None or (given.startswith("tallystick/") and "+" in given):
        return given
    return read_text(Path(given))
