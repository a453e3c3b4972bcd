"""Opens the ledger that a location names."""

import os
import re
from pathlib import Path

from tallystick.ledger.errors import UsageError
from tallystick.streams.client.connection import Connection

_HOST_AND_PORT = re.compile(r"(\[[\da-fA-F:]+\]|[\w.-]+):\d{1,5}([,/].*)?")


def resolve_location(location: str | os.PathLike[str] | None) -> str:
    where = location or os.environ.get("TALLYSTICK_LEDGER") or ".tallystick"
    if isinstance(where, str) and _HOST_AND_PORT.fullmatch(where) and not Path(where).is_dir():
        address, _, name = where.partition("/")
        raise UsageError(
            f"cannot open {where}: write http://{address} for a server, "
            f"kafka://{address}/{name or 'NAME'} for Kafka, or ./{where} for a folder"
        )
    return os.fspath(where)


def absolute_location(location: str | os.PathLike[str] | None) -> str:
    """The same from any working directory."""
    where = resolve_location(location)
    return where.rstrip("/") if "://" in where else str(Path(where).expanduser().resolve())


def connect(location: str | os.PathLike[str] | None = None, *, create: bool = False) -> Connection:
    where = resolve_location(location)
    if where.startswith("kafka://"):
        from tallystick.streams.kafka.client import KafkaLedger

        return KafkaLedger(where, create=create)
    if where.startswith(("http://", "https://")):
        from tallystick.streams.client.http import HttpLedger

        return HttpLedger(where)
    if "://" in where:
        raise UsageError(
            f"cannot open {where}: a ledger is a folder, http(s)://host:port "
            "or kafka://host:port/name"
        )
    from tallystick.streams.client.folder import FolderLedger

    return FolderLedger(Path(where).expanduser(), create=create)
