"""Opens the ledger that a location names."""

import os
from pathlib import Path

from tallystick.ledger._errors import UsageError
from tallystick.streams._connection import Connection


def resolve_location(location: str | os.PathLike[str] | None) -> str:
    return os.fspath(location or os.environ.get("TALLYSTICK_LEDGER") or ".tallystick")


def connect(location: str | os.PathLike[str] | None = None, *, create: bool = False) -> Connection:
    where = resolve_location(location)
    if where.startswith("kafka://"):
        from tallystick.streams._kafka.client import KafkaLedger

        return KafkaLedger(where, create=create)
    if where.startswith(("http://", "https://")):
        from tallystick._server.client import HttpLedger

        return HttpLedger(where)
    if "://" in where:
        raise UsageError(
            f"cannot open {where}: a ledger is a folder, http(s)://host:port "
            "or kafka://host:port/name"
        )
    from tallystick.streams._folder import FolderLedger

    return FolderLedger(Path(where).expanduser(), create=create)
