"""Runs git, for the probes and the supervisor alike."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from tallystick.ledger.errors import TallystickError

_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.ignoreStat": "false",
    "core.logAllRefUpdates": "false",
    "core.safecrlf": "false",
    "core.sparseCheckout": "false",
    "core.splitIndex": "false",
    "submodule.recurse": "false",
}
GIT = ["git", *(word for key, value in _SETTINGS.items() for word in ("-c", f"{key}={value}"))]


class GitError(TallystickError):
    """A git command failed."""


def git_bytes(
    folder: Path,
    words: Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    private: bool = False,
) -> bytes:
    """What git prints. With `private`, only the user can read what it writes."""
    # In a session of its own, so that Ctrl-C cannot stop git halfway through a rollback.
    done = subprocess.run(
        [*GIT, *words],
        cwd=folder,
        env=env,
        input=os.fsencode(stdin),
        capture_output=True,
        start_new_session=True,
        umask=0o077 if private else -1,
    )
    if done.returncode:
        raise GitError(f"git {words[0]} in {folder}: {os.fsdecode(done.stderr).strip()}")
    return done.stdout


def as_text(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")
