"""The hook's way to the ledger: a server, or the supervisor of its job."""

import json
import os
import re
import socket
from typing import Any, Protocol

REQUEST_SECONDS = 10

Json = dict[str, Any]


class RefusedError(Exception):
    """The ledger answered, and sending the same again would not help."""


class AccessError(OSError):
    """The hook has no token that will do. Like an outage it can be mended, so results are kept."""

    def __init__(self, settings: dict[str, str], fault: str) -> None:
        save = (
            f"in {settings['token_file']}"
            if "token_file" in settings
            else ("in a file, and install the hook again with --token-file FILE")
        )
        super().__init__(
            f"The hook cannot use Tallystick at {settings['url']}: {fault}. Whoever runs the "
            f"server should save the output of `tallystick token create NAME --role agent` {save}."
        )


class Link(Protocol):
    """Its methods raise `OSError` for trouble that may pass."""

    fleet: str

    def submit(self, events: list[Json]) -> list[Json]:
        """The decisions. An event whose id is taken has arrived before, in another form."""


class ServerLink:
    def __init__(self, settings: dict[str, str]) -> None:
        self._settings, self.fleet = settings, settings["fleet"]

    def submit(self, events: list[Json]) -> list[Json]:
        body = "".join(json.dumps(event) + "\n" for event in events).encode()
        path = "/v1/events" + ("?mode=shadow" if self._settings["mode"] == "shadow" else "")
        return [json.loads(line) for line in self.request("POST", path, body).splitlines()]

    def status(self, run: str) -> Json:
        from urllib.parse import urlencode

        query = urlencode({"fleet": self.fleet, "run": run})
        status: Json = json.loads(self.request("GET", f"/v1/status?{query}"))
        return status

    def request(self, method: str, path: str, body: bytes | None = None) -> bytes:
        import http.client
        from urllib.parse import urlsplit

        settings, url = self._settings, urlsplit(self._settings["url"])
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        headers = {"Content-Type": "application/x-ndjson"}
        if "token_file" in settings:
            headers["Authorization"] = f"Bearer {self._token()}"
        connection = kind(url.netloc, timeout=REQUEST_SECONDS)
        try:
            connection.request(method, url.path.rstrip("/") + path, body, headers)
            response = connection.getresponse()
            reply = response.read()
        except http.client.HTTPException as error:
            raise OSError(repr(error)) from None
        finally:
            connection.close()
        if response.status in (200, 409):
            return reply
        if response.status == 401 and "token_file" in settings:
            raise AccessError(settings, "its token is wrong or revoked")
        if response.status == 401:
            raise AccessError(settings, "the server needs a token, and the hook has none")
        if response.status == 403:
            raise AccessError(settings, _complaint(reply))
        said = f"the server answered {response.status}: {_complaint(reply)}"
        raise RefusedError(said) if response.status in (400, 413, 422) else OSError(said)

    def _token(self) -> str:
        settings = self._settings
        try:
            with open(settings["token_file"], encoding="utf-8-sig", errors="replace") as file:
                token = file.read().strip()
        except OSError as error:
            fault = f"its token file cannot be read ({error.strerror})"
            raise AccessError(settings, fault) from None
        # A header that cannot be sent would be quoted, secret and all, in what the agent is told.
        if not (token and token.isascii() and token.isprintable()):
            raise AccessError(settings, "its token file must hold one token and nothing else")
        return token


def _complaint(reply: bytes) -> str:
    try:
        return re.sub(r"^line \d+: ", "", json.loads(reply.splitlines()[-1])["error"])[:300]
    except (ValueError, LookupError, TypeError):
        return reply[-300:].decode(errors="replace")


class SupervisorLink:
    """The socket that `tallystick run` gives its job."""

    def __init__(self) -> None:
        self._address = os.environ["TALLYSTICK_SOCKET"]
        self.fleet, self.run = os.environ["TALLYSTICK_FLEET"], os.environ["TALLYSTICK_RUN"]

    def submit(self, events: list[Json]) -> list[Json]:
        receipts = self._ask({"submit": events})["receipts"]
        for receipt in receipts:
            if receipt["status"] == "refused" and receipt["code"] != "conflict":
                raise RefusedError(receipt["error"])
        return [decision for receipt in receipts for decision in receipt["decisions"]]

    def status(self, run: str) -> Json:
        status: Json = self._ask({"status": run})["status"]
        return status

    def feedback(self, *, done: bool = False) -> str | None:
        """What the agent is yet to be told. If it is `done`, this waits for its work's verdict."""
        feedback: str | None = self._ask({"feedback": {"done": done}})["feedback"]
        return feedback

    def _ask(self, request: Json) -> Json:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(self._address)
            connection.sendall(json.dumps(request).encode() + b"\n")
            with connection.makefile("rb") as replies:
                reply: Json = json.loads(replies.readline() or '{"error": "the supervisor left"}')
        if "error" in reply:
            raise OSError(reply["error"])
        return reply
