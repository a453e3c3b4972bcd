"""What a client puts around an event's own fields, and the name that it sends under."""

import getpass
import secrets
from typing import Any


def new_id() -> str:
    """An id is fixed before the event is first sent, so that sending it again changes nothing."""
    return secrets.token_hex(12)


def new_event(kind: str, /, **fields: object) -> dict[str, Any]:
    """An event with a new id, unless `fields` has one. Fields that are None are left out."""
    given = {name: value for name, value in fields.items() if value is not None}
    return {"id": new_id(), "type": kind, **given}


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
