"""Content as it is stored: a random salt, then a JSON object of the event's content fields.

The entry holds the SHA-256 of both. Once they are erased, the digest reveals nothing.
"""

import json
import os
from hashlib import sha256
from typing import Any

from tallystick.ledger.errors import LedgerError

SALT_BYTES = 16


def salt_content(serialised: bytes) -> tuple[bytes, str]:
    """The bytes to store, and their digest."""
    stored = os.urandom(SALT_BYTES) + serialised
    return stored, content_digest(stored)


def content_digest(stored: bytes) -> str:
    return sha256(stored).hexdigest()


def open_content(stored: bytes | None) -> dict[str, Any] | None:
    if stored is None:
        return None
    try:
        fields: dict[str, Any] = json.loads(stored[SALT_BYTES:])
    except ValueError as error:
        raise LedgerError("content is damaged; `tallystick verify` will name it") from error
    return fields
