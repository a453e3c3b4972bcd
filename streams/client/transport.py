"""HTTP for clients: a pool of connections, retries and clear errors. No proxy is ever used."""

import http.client
import itertools
import json
import socket
import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote, urlencode, urlsplit

from urllib3 import HTTPConnectionPool, HTTPSConnectionPool, Retry, Timeout
from urllib3.exceptions import HTTPError
from urllib3.util import wait_for_read

from tallystick.ledger.errors import InputError, LedgerError, LedgerUnavailableError, UsageError
from tallystick.streams.client.retrying import retried

SILENCE_SECONDS = 4
"""After this long without an answer, the server is asked whether it is alive."""
_ANSWER_SECONDS = 600
_RETRY_SECONDS = 6
_KEPT_CONNECTIONS = 256


@dataclass(frozen=True, slots=True)
class Address:
    """A checked http or https URL."""

    secure: bool
    host: str
    port: int
    target: str

    @classmethod
    def parse(cls, url: str) -> Self:
        try:
            parts = urlsplit(url)
            secure = parts.scheme == "https"
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError("write it like http://127.0.0.1:8400")
            if parts.username is not None:
                raise ValueError("a URL may not hold a name or password")
            target = parts.path + (f"?{parts.query}" if parts.query else "")
            address = cls(
                secure,
                parts.hostname.encode("idna").decode(),
                parts.port or (443 if secure else 80),
                quote(target, safe="%/:=&?~+!$,;'@()*[]"),
            )
            address.connection(0)
        except (ValueError, http.client.InvalidURL) as error:
            raise UsageError(f"cannot use the URL: {error}") from None
        return address

    def connection(self, seconds: float) -> http.client.HTTPConnection:
        kind = http.client.HTTPSConnection if self.secure else http.client.HTTPConnection
        return kind(self.host, self.port, timeout=seconds)


class NotFoundError(LedgerError):
    """The server says that there is no such thing."""


class _BusyError(Exception):
    """An answer of 429 or 503. Its arguments are the status and the body."""


class Transport:
    """JSON requests to one server. Safe to share between threads."""

    def __init__(self, url: str, token: str, silence_seconds: float = SILENCE_SECONDS) -> None:
        self.url = url.rstrip("/")
        self._address, self._silence_seconds = Address.parse(self.url), silence_seconds
        self._headers = {"Content-Type": "application/json"}
        if not (token.isascii() and token.isprintable()):
            raise UsageError("TALLYSTICK_TOKEN is not a token that `tallystick token` printed")
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        self._pool = self._new_pool()

    def close(self) -> None:
        pool, self._pool = self._pool, self._new_pool()
        pool.close()

    def ask(self, method: str, path: str, body: object = None, **query: object) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        target = self._address.target + path
        target += f"?{urlencode(given, errors='replace')}" if given else ""
        data = None
        if body is not None:
            data = json.dumps(body, ensure_ascii=False).encode("utf-8", "surrogatepass")
        deadline = time.monotonic() + _RETRY_SECONDS
        pauses = itertools.takewhile(lambda _: time.monotonic() <= deadline, itertools.repeat(1))
        try:
            return retried(lambda: self._exchange(method, target, data), pauses, (_BusyError,))
        except _BusyError as busy:
            return self._result(*busy.args)

    def _new_pool(self) -> HTTPConnectionPool:
        kind = HTTPSConnectionPool if self._address.secure else HTTPConnectionPool
        pool = kind(
            self._address.host,
            self._address.port,
            timeout=Timeout(connect=self._silence_seconds, read=_ANSWER_SECONDS),
            maxsize=_KEPT_CONNECTIONS,
            # The server may close an idle connection just as it is used. Ids make a repeat safe.
            retries=Retry(
                connect=0, read=1, other=0, allowed_methods=None, respect_retry_after_header=False
            ),
        )
        await_answer = self._await_answer

        class Watched(pool.ConnectionCls):  # type: ignore[name-defined, misc]
            def getresponse(self) -> Any:
                await_answer(self.sock)
                return super().getresponse()

        pool.ConnectionCls = Watched
        return pool

    def _exchange(self, method: str, target: str, data: bytes | None) -> Any:
        try:
            response = self._pool.urlopen(method, target, data, self._headers, redirect=False)
        except HTTPError as error:
            raise self._unreachable(error) from None
        if response.status in (429, 503):
            raise _BusyError(response.status, response.data)
        return self._result(response.status, response.data)

    def _await_answer(self, line: socket.socket) -> None:
        """Tells a busy server, which is worth waiting for, from a frozen one."""
        deadline = time.monotonic() + _ANSWER_SECONDS
        try:
            while not wait_for_read(line, self._silence_seconds):
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
                with closing(self._address.connection(self._silence_seconds)) as probe:
                    probe.request("GET", f"{self._address.target}/health")
                    probe.getresponse().read()
        except (OSError, http.client.HTTPException) as error:
            raise self._unreachable(error) from None

    def _unreachable(self, error: BaseException) -> LedgerUnavailableError:
        while inner := error.__cause__:
            error = inner
        cause = getattr(error, "strerror", None) or error
        return LedgerUnavailableError(
            f"cannot reach {self.url}: {cause}; is `tallystick serve` running there?"
        )

    def _result(self, status: int, answer: bytes) -> Any:
        try:
            value = json.loads(answer)
            if status < 300:
                return value
            message = f"{self.url}: {value['error']}"
        except (ValueError, KeyError, TypeError):
            kind = LedgerUnavailableError if status >= 500 else LedgerError
            raise kind(f"{self.url} answered {status}, and not as Tallystick does") from None
        errors = {
            400: UsageError,
            404: NotFoundError,
            422: InputError,
            429: LedgerUnavailableError,
            503: LedgerUnavailableError,
        }
        raise errors.get(status, LedgerError)(message)
