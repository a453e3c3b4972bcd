"""Starts the daily erasure of expired content, in a process that no writer waits for."""

import logging
import subprocess
import sys
import threading
import time
from hashlib import sha256
from pathlib import Path

from tallystick.ledger.files import open_private, private_folder
from tallystick.streams.home import home

_EVERY_SECONDS = 24 * 3600

_log = logging.getLogger("tallystick")


def last_sweep(location: str) -> Path:
    """The file with what the last erasure printed. Its time says when that was."""
    return home() / "retention" / f"{sha256(location.encode()).hexdigest()[:16]}.log"


def sweep_if_due(location: str) -> None:
    """`location` is a URL, or a folder as an absolute path."""
    path = last_sweep(location)
    try:
        if path.exists() and 0 <= time.time() - path.stat().st_mtime < _EVERY_SECONDS:
            return
        private_folder(path.parent)
        with open(path, "wb", opener=open_private) as printed:
            sweep = subprocess.Popen(
                [sys.executable, "-Pm", "tallystick", "--ledger", location, "redact", "--expired"],
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=printed,
                start_new_session=True,
            )
    except OSError as error:
        _log.warning("cannot erase the content that has expired: %s", error)
        return
    threading.Thread(target=sweep.wait, daemon=True).start()
