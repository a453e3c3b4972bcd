"""A policy file on disk, however it was saved."""

from pathlib import Path

from tallystick.governor.policy.file import parse_policy
from tallystick.governor.policy.settings import Policy
from tallystick.ledger.errors import PolicyError
from tallystick.streams.text import decode_text


def load_policy(path: Path) -> Policy:
    try:
        text = decode_text(path.read_bytes())
    except OSError as error:
        raise PolicyError(f"{path}: {error.strerror}") from None
    return parse_policy(text, str(path))
