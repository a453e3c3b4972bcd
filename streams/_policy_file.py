"""A policy file on disk, however it was saved."""

from pathlib import Path

from tallystick.governor._policy import Policy
from tallystick.governor._policy_file import parse_policy
from tallystick.ledger._errors import PolicyError
from tallystick.streams._text import decode_text


def load_policy(path: Path) -> Policy:
    try:
        text = decode_text(path.read_bytes())
    except OSError as error:
        raise PolicyError(f"{path}: {error.strerror}") from None
    return parse_policy(text, str(path))
