"""What the SDK and the hooks keep while a ledger is out of reach: scrubbed, and redactable.

A spool is JSON Lines: each line an event, or an object with one under `event`. Run as a program,
this module scrubs one event, for the hook, which can import only the standard library.
"""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tallystick.ledger.events import CONTENT_FIELDS, DEFAULT_FLEET
from tallystick.ledger.scrub import mask_names, scrub_content
from tallystick.streams.home import home
from tallystick.streams.redaction import Outcome, Redaction, holds


def for_spool(event: Mapping[str, Any]) -> dict[str, Any]:
    """The ledger makes of this the entry that it would have made of the event itself."""
    content = _content(event)
    names = {
        name: value if name == "fleet" else mask_names(value, None)
        for name, value in event.items()
        if name not in content
    }
    return names | scrub_content(content, event.get("name"))


def _content(event: Mapping[str, Any]) -> dict[str, Any]:
    fields = CONTENT_FIELDS.get(str(event.get("type")), ())
    return {name: value for name, value in event.items() if name in fields and value is not None}


def erase_from_spools(redaction: Redaction) -> Outcome:
    """Of this user's spools, for any ledger: one ledger may be reached by several addresses."""
    outcome = Outcome()
    for path in sorted([*home().glob("spool/*/*"), *home().glob("hooks/*/*spool-*")]):
        try:
            erased, named = _erase(path, redaction)
        except FileNotFoundError:
            continue  # It was sent meanwhile.
        except OSError as error:
            outcome.left.append(f"the spool {path} cannot be redacted: {error.strerror}")
            continue
        if erased:
            outcome.erased.append(f"spool {path}: erased the content of {erased:,} of its events")
        if named:
            outcome.left.append(f"the spool {path} holds the text in a name, path or tag")
    return outcome


def _erase(path: Path, redaction: Redaction) -> tuple[int, bool]:
    """Each line is overwritten at its own length, since its writer may still be appending."""
    erased, named, offset = 0, False, 0
    with path.open("r+b") as file:
        for line in file:
            old = line.rstrip(b"\n")
            new = _redacted(old, redaction)
            if new != old:
                os.pwrite(file.fileno(), new.ljust(len(old)), offset)
                erased += 1
            named |= redaction.run is None and _quotes(new, redaction.text)
            offset += len(line)
        if erased:
            os.fsync(file.fileno())
    return erased, named


def _redacted(line: bytes, redaction: Redaction) -> bytes:
    try:
        record = json.loads(line)
        event = record.get("event", record)
        content = _content(event)
    except (ValueError, AttributeError):  # A torn line, which could never be sent.
        return b"" if _quotes(line, redaction.text) else line
    place = event.get("fleet", DEFAULT_FLEET), event.get("run"), event.get("id")
    if not content or not redaction.covers(*place, content):
        return line
    event.update(dict.fromkeys(content))
    return json.dumps(record, separators=(",", ":")).encode()


def _quotes(line: bytes, text: str | None) -> bool:
    if text is None:
        return False
    try:
        record = json.loads(line)
        event = record.get("event", record)
        return holds(list(event.values()), text)
    except (ValueError, AttributeError):
        once = json.dumps(text)[1:-1]
        return once.encode() in line or json.dumps(once)[1:-1].encode() in line


if __name__ == "__main__":
    json.dump(for_spool(json.load(sys.stdin)), sys.stdout)
