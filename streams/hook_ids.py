"""The ids under which the hook records a session, so that an import can leave out what it has.

The hook loads this module, so it uses only the standard library.
"""

import json
from hashlib import sha256

DENIED = "Tallystick did not let this call run"
"""Opens all that the hook says of a call that it blocks."""


def digest(*values: object) -> str:
    return sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def is_numbered(call_id: str) -> bool:
    """Some gateways count tool calls, as `call_1` or `functions.Bash:0`, afresh in each session."""
    return len(call_id) < 16 or ":" in call_id


def call_key(session: str, subagent: str | None, call_id: str, nth: int) -> str:
    """`nth` counts the calls with this id, from 1: a numbered id can come again in a session."""
    return f"call:{digest(session, subagent, call_id, nth) if is_numbered(call_id) else call_id}"


def session_event_id(session: str) -> str:
    """Of a `run.started` in the run that the session belongs to."""
    return f"hook:start:{digest(session)}"


def result_event_id(key: str) -> str:
    """Of an `action.done` that the log cannot improve on."""
    return f"hook:result:{digest(key)}"
