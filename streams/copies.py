"""The copies of a ledger that this user has made, which a redaction must not overlook.

Backups, bundles, extracts with content and the two ends of a `copy` are each noted in a file under
the user's home.
"""

import json
import shutil
from base64 import b64decode
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from typing import Literal

from tallystick.ledger.content import open_content
from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import LedgerError, TallystickError
from tallystick.ledger.files import private_folder, write_durably
from tallystick.ledger.store.lock import FolderLock
from tallystick.ledger.store.spare import SpareLinks
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.ledger.store.sqlite_file import LOG_FILE
from tallystick.streams.client.connect import absolute_location, connect, folder_of
from tallystick.streams.client.folder import FolderLedger
from tallystick.streams.home import home
from tallystick.streams.redaction import Outcome, Redaction, covered

Kind = Literal["backup", "bundle", "extract", "ledger"]


def note_copy(ledger_id: str, kind: Kind, place: str | Path) -> None:
    path, noted = _note(ledger_id, kind, place)
    private_folder(path.parent)
    write_durably(path, noted)


def forget_copy(ledger_id: str, kind: Kind, place: str | Path) -> None:
    _note(ledger_id, kind, place)[0].unlink(missing_ok=True)


def _note(ledger_id: str, kind: Kind, place: str | Path) -> tuple[Path, bytes]:
    noted = json.dumps({"kind": kind, "place": absolute_location(place)}).encode()
    return _notes(ledger_id) / f"{sha256(noted).hexdigest()[:16]}.json", noted


def _notes(ledger_id: str) -> Path:
    return home() / "copies" / sha256(ledger_id.encode()).hexdigest()[:16]


def erase_from_copies(redaction: Redaction) -> Outcome:
    """A closed folder is redacted. The rest are the user's to keep or change, so they are named."""
    outcome = Outcome()
    for note in sorted(_notes(redaction.ledger_id).glob("*.json")):
        try:
            copy = json.loads(note.read_bytes())
            kind, place = copy["kind"], copy["place"]
            if kind == "bundle":
                if Path(place).is_file() and _bundle_holds(Path(place), redaction):
                    outcome.left.append(
                        f"the bundle {place} still holds it: export it again, or delete it"
                    )
            elif kind == "extract":
                if Path(place).exists():
                    outcome.left.append(
                        f"the extract {place} may hold it: make it again with --replace, "
                        "or delete it"
                    )
            elif place != redaction.location and not _is_gone(place):
                _reach_ledger(kind, place, redaction, outcome)
        except (TallystickError, OSError, ValueError, KeyError) as error:
            outcome.left.append(
                f"a copy could not be checked ({error}); if it is gone, delete its note, {note}"
            )
    folder = folder_of(redaction.location)
    if spare := folder and SpareLinks.of(folder):
        outcome.left += [
            f"the log that this one replaced, in {displaced}, still holds it: delete that folder"
            for displaced in spare.displaced()
            if _log_holds(displaced, redaction)
        ]
    return outcome


def _is_gone(place: str) -> bool:
    folder = folder_of(place)
    return folder is not None and not (folder / LOG_FILE).exists()


def _reach_ledger(kind: Kind, place: str, redaction: Redaction, outcome: Outcome) -> None:
    with closing(connect(place)) as ledger:
        log = ledger.reader()
        if log.ledger_id != redaction.ledger_id:
            return
        chosen = covered(log, redaction)
        if isinstance(ledger, FolderLedger) and ledger.closed:
            ledger.reader().finish_erasure()
            if chosen:
                ledger.erase_while_closed(chosen)
                outcome.erased.append(f"closed source {place}: erased the same content")
        elif chosen:
            outcome.left.append(
                f"the {kind} {place} still holds it: redact it with --ledger, or delete it"
            )


def _bundle_holds(path: Path, redaction: Redaction) -> bool:
    with path.open("rb") as lines:
        for line in map(json.loads, filter(bytes.strip, lines)):
            if "content" in line:
                entry = Entry.decode(line["entry"].encode())
                content = open_content(b64decode(line["content"]))
                if redaction.covers(entry.fleet, entry.run, entry.id, content):
                    return True
    return False


def erase_from_mirrors(redaction: Redaction) -> Outcome:
    """Those that were made by way of another address than the one that the redaction took."""
    outcome, mirrors = Outcome(), home() / "mirrors"
    for path in sorted(mirrors.glob(f"http-*/*/log/{LOG_FILE}")):
        with closing(FolderLock(path.parents[1])) as lock, lock:
            if _log_holds(path.parent, redaction):
                shutil.rmtree(path.parent)
                outcome.erased.append(f"mirror {path.parent}: deleted")
    for path in sorted(mirrors.glob(f"*/readers/{LOG_FILE}")):
        if _log_holds(path.parent, redaction):
            outcome.left.append(f"the mirror {path.parents[1]} still holds it: delete it")
    return outcome


def _log_holds(folder: Path, redaction: Redaction) -> bool:
    try:
        with closing(SqliteLog(folder)) as log:
            return log.ledger_id == redaction.ledger_id and bool(covered(log, redaction))
    except LedgerError:  # Nobody can say what a damaged one holds.
        return folder.exists()
