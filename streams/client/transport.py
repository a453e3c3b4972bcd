"""HTTP for clients, on the standard library: kept-alive connections, retries and clear errors."""

import http.client
import json
import selectors
import time
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote, urlencode, urlsplit

from tallystick.ledger.errors import InputError, LedgerError, LedgerUnavailableError, UsageError

_SILENCE_SECONDS = 4
"""After this long without an answer, the server is asked whether it is alive."""
_ANSWER_SECONDS = 600
_RETRY_SECONDS = 6
_BROKEN = (OSError, http.client.HTTPException)


@dataclass(frozen=True, slots=True)
class Address:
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


class Transport:
    """Safe to share between threads."""

    def __init__(self, url: str, token: str) -> None:
        self.url = url.rstrip("/")
        self._address = Address.parse(self.url)
        self._headers = {"Content-Type": "application/json"}
        if not (token.isascii() and token.isprintable()):
            raise UsageError("TALLYSTICK_TOKEN is not a token that `tallystick token` printed")
        if token:
            self._headers["Authorization"] = f"Bearer {token}"
        self._idle: deque[http.client.HTTPConnection] = deque()

    def close(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def ask(self, method: str, path: str, body: object = None, **query: object) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        target = self._address.target + path
        target += f"?{urlencode(given, errors='replace')}" if given else ""
        data = None
        if body is not None:
            data = json.dumps(body, ensure_ascii=False).encode("utf-8", "surrogatepass")
        deadline = time.monotonic() + _RETRY_SECONDS
        while True:
            try:
                status, answer = self._exchange(method, target, data)
            except _BROKEN as error:
                cause = getattr(error, "strerror", None) or error
                raise LedgerUnavailableError(
                    f"cannot reach {self.url}: {cause}; is `tallystick serve` running there?"
                ) from None
            if status not in (429, 503) or time.monotonic() > deadline:
                return self._result(status, answer)
            time.sleep(1)

    def _take_idle(self) -> http.client.HTTPConnection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _exchange(self, method: str, target: str, data: bytes | None) -> tuple[int, bytes]:
        while True:
            kept = self._take_idle()
            connection = kept or self._address.connection(_SILENCE_SECONDS)
            try:
                if connection.sock is not None:
                    connection.sock.settimeout(_SILENCE_SECONDS)
                connection.request(method, target, data, self._headers)
                self._await_answer(connection)
                response = connection.getresponse()
                answer = response.read()
            except BaseException as error:
                connection.close()
                # The server may have closed an idle connection. An event's id makes a repeat safe.
                if kept and isinstance(error, _BROKEN) and not isinstance(error, TimeoutError):
                    continue
                raise
            self._idle.append(connection)
            return response.status, answer

    def _await_answer(self, connection: http.client.HTTPConnection) -> None:
        """Tells a busy server, which is worth waiting for, from a frozen one."""
        deadline = time.monotonic() + _ANSWER_SECONDS
        with selectors.PollSelector() as selector:
            selector.register(connection.sock, selectors.EVENT_READ)
            while not selector.select(_SILENCE_SECONDS):
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
                with closing(self._address.connection(_SILENCE_SECONDS)) as probe:
                    probe.request("GET", f"{self._address.target}/health")
                    probe.getresponse().read()
        # Under TLS, what woke us may have been the end of the handshake and not yet the answer.
        connection.sock.settimeout(_ANSWER_SECONDS)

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
