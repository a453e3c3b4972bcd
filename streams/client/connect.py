"""What kind of ledger a location names, and how to open it."""

import os
import re
from pathlib import Path
from typing import Literal

from tallystick.ledger.errors import UsageError
from tallystick.streams.client.connection import Connection

_HOST_AND_PORT = re.compile(r"(\[[\da-fA-F:]+\]|[\w.-]+):\d{1,5}([,/].*)?")

Kind = Literal["folder", "server", "kafka", "unknown"]
_SCHEMES: dict[str, Kind] = {"http": "server", "https": "server", "kafka": "kafka"}


def kind_of(location: str) -> Kind:
    scheme, is_url, _ = location.partition("://")
    return _SCHEMES.get(scheme, "unknown") if is_url else "folder"


def folder_of(location: str) -> Path | None:
    """None if the location is a URL."""
    return Path(location).expanduser() if kind_of(location) == "folder" else None


def resolve_location(location: str | os.PathLike[str] | None) -> str:
    """The location given, else $TALLYSTICK_LEDGER, else the default folder."""
    where = location or os.environ.get("TALLYSTICK_LEDGER") or ".tallystick"
    if isinstance(where, str) and _HOST_AND_PORT.fullmatch(where) and not Path(where).is_dir():
        address, _, name = where.partition("/")
        raise UsageError(
            f"cannot open {where}: write http://{address} for a server, "
            f"kafka://{address}/{name or 'NAME'} for Kafka, or ./{where} for a folder"
        )
    return os.fspath(where)


def absolute_location(location: str | os.PathLike[str] | None) -> str:
    """The location, spelt the same from any working directory."""
    where = resolve_location(location)
    folder = folder_of(where)
    return str(folder.resolve()) if folder else where.rstrip("/")


def connect(location: str | os.PathLike[str] | None = None, *, create: bool = False) -> Connection:
    where = resolve_location(location)
    if kind_of(where) == "kafka":
        from tallystick.streams.kafka.client import KafkaLedger

        return KafkaLedger(where, create=create)
    if kind_of(where) == "server":
        from tallystick.streams.client.http import HttpLedger

        return HttpLedger(where)
    if (folder := folder_of(where)) is None:
        raise UsageError(
            f"cannot open {where}: a ledger is a folder, http(s)://host:port "
            "or kafka://host:port/name"
        )
    from tallystick.streams.client.folder import FolderLedger

    return FolderLedger(folder, create=create)
