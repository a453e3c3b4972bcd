"""Who may use a server. Only the hash of a token is kept."""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from filelock import FileLock

from tallystick.ledger.errors import InputError, LedgerError, UsageError
from tallystick.ledger.files import write_durably
from tallystick.ledger.times import SECOND, format_time, now
from tallystick.streams.client.connection import Connection
from tallystick.streams.client.http import HttpLedger
from tallystick.streams.home import home

_LONGEST_NAME = 512

Token = dict[str, Any]
"""`name`, `role`, `fleets` (None is all) and `created_at`."""


def state_folder(ledger: Connection) -> Path:
    """Where a server keeps its tokens and its place in the log."""
    if ledger.folder:
        return ledger.folder
    folder = home() / "servers" / ledger.reader().ledger_id
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


class Tokens:
    """The tokens of a server.

    Follows its file, so a token works, and stops working, without a restart.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / "tokens.json"
        self._cached: tuple[object, dict[str, Token]] | None = None

    @property
    def exist(self) -> bool:
        """Whether one was ever made."""
        return self._path.exists()

    def by_hash(self) -> dict[str, Token] | None:
        """None until the first token is made. Revoking the last does not open the server again."""
        try:
            found = self._path.stat()
        except FileNotFoundError:
            return None if self._cached is None else {}
        stamp = (found.st_ino, found.st_mtime_ns, found.st_size)
        if self._cached is None or self._cached[0] != stamp:
            self._cached = stamp, self._read()
        return self._cached[1]

    def listing(self) -> list[Token]:
        return list((self.by_hash() or {}).values())

    def create(self, name: str, role: str, fleets: Sequence[str] | None) -> str:
        for word in (name, *(fleets or ())):
            if not (0 < len(word) <= _LONGEST_NAME and word.isprintable()):
                raise UsageError(f"a name is 1 to {_LONGEST_NAME} printable characters")
        secret = "tally_" + secrets.token_urlsafe(32)
        with self._editing() as tokens:
            if any(token["name"] == name for token in tokens.values()):
                raise InputError(f"there is already a token named {name!r}; revoke it first")
            tokens[token_hash(secret)] = {
                "name": name,
                "role": role,
                "fleets": sorted(set(fleets)) if fleets else None,
                "created_at": format_time(now() // SECOND * SECOND),
            }
        return secret

    def require(self) -> None:
        """Makes a server ask for a token even before one is made."""
        with self._editing():
            pass

    def revoke(self, name: str) -> None:
        with self._editing() as tokens:
            found = [digest for digest, token in tokens.items() if token["name"] == name]
            if not found:
                raise InputError(f"no token is named {name!r}; `tallystick token list` names them")
            del tokens[found[0]]

    def _read(self) -> dict[str, Token]:
        try:
            return {
                digest: {key: token[key] for key in ("name", "role", "fleets", "created_at")}
                for digest, token in json.loads(self._path.read_bytes()).items()
            }
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise LedgerError(
                f"cannot read the tokens in {self._path} ({error}); restore the file, or delete "
                "it and make them again"
            ) from None

    @contextmanager
    def _editing(self) -> Iterator[dict[str, Token]]:
        with FileLock(self._path.with_suffix(".lock"), mode=0o600):
            tokens = self._read() if self._path.exists() else {}
            yield tokens
            write_durably(self._path, json.dumps(tokens, indent=2).encode(), mode=0o600)


class RemoteTokens:
    """The tokens of a server, as an admin manages them from elsewhere."""

    def __init__(self, ledger: HttpLedger) -> None:
        self._ask = ledger.transport.ask

    @property
    def exist(self) -> bool:
        """A server names every caller from its first token on."""
        return self._ask("GET", "/v1/me")["name"] is not None

    def listing(self) -> list[Token]:
        return list(self._ask("GET", "/v1/tokens"))

    def create(self, name: str, role: str, fleets: Sequence[str] | None) -> str:
        wanted = {"name": name, "role": role, "fleets": fleets}
        return str(self._ask("POST", "/v1/tokens", wanted)["token"])

    def revoke(self, name: str) -> None:
        self._ask("DELETE", "/v1/tokens", name=name)


def tokens_of(ledger: Connection) -> Tokens | RemoteTokens:
    return RemoteTokens(ledger) if isinstance(ledger, HttpLedger) else Tokens(state_folder(ledger))


def token_hash(secret: str) -> str:
    """A token's stored form. It is 256 random bits, so a slow hash would add nothing."""
    return sha256(secret.encode()).hexdigest()
