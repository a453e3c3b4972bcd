"""Who is calling, and what they may do."""

import ipaddress
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any

from fastapi import Depends, Request
from starlette.datastructures import Headers

from tallystick.ledger.entry import Mode
from tallystick.ledger.errors import InputError
from tallystick.ledger.events import EVENT_MODELS, Role
from tallystick.server.peers import Endpoint, is_own_user
from tallystick.server.replies import RefusalError
from tallystick.server.tokens import Tokens, token_hash
from tallystick.streams.client.connection import Sender
from tallystick.streams.intake import parse_event

_ACTS_AS: dict[Role, tuple[Role, ...]] = {
    "agent": ("agent",),
    "supervisor": ("supervisor", "agent"),
    "reviewer": ("reviewer",),
    "admin": ("admin", "reviewer", "supervisor", "agent"),
}
_NAME_FIELDS = {
    kind: field
    for kind, model in EVENT_MODELS.items()
    for field in ("reviewer", "by")
    if field in model.model_fields
}
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


@dataclass(frozen=True, slots=True)
class Caller:
    name: str | None
    """The token's name. None for the owner of a server without tokens, who has every right."""
    role: Role = "admin"
    fleets: frozenset[str] | None = None

    def sees(self, fleet: str) -> bool:
        return self.fleets is None or fleet in self.fleets

    def require_fleet(self, fleet: str) -> None:
        if not self.sees(fleet):
            raise RefusalError(403, f"the token {self.name} is not for fleet {fleet}")

    def require_all_fleets(self) -> None:
        if self.fleets is not None:
            raise RefusalError(403, f"this needs a token for all fleets, which {self.name} is not")

    def sender(
        self, name: str | None = None, role: Role | None = None, mode: Mode = "live"
    ) -> Sender:
        """A caller may ask for less than its token gives, and is always named by its token."""
        if role is None:
            role = None if self.role == "admin" else self.role
        elif role not in _ACTS_AS[self.role]:
            raise RefusalError(403, f"the token {self.name} has the role {self.role}, not {role}")
        return Sender(self.name or name or "local", role, mode, self.fleets)

    def signed(self, event: bytes) -> bytes:
        """The event with the token's name as its reviewer, if it has such a field."""
        try:
            fields = parse_event(event)
        except InputError:
            return event  # Intake refuses it, with the same parser.
        field = _NAME_FIELDS.get(str(fields.get("type")))
        return event if field is None else exact_json(fields | {field: self.name}).encode()


def exact_json(value: object) -> str:
    """An approval is bound to every digit of its arguments, so no number may be rounded."""
    match value:
        case Decimal():
            return f"{value:e}"
        case list():
            return f"[{','.join(map(exact_json, value))}]"
        case dict():
            return f"{{{','.join(f'{json.dumps(k)}:{exact_json(v)}' for k, v in value.items())}}}"
    return json.dumps(value)


def identify(tokens: Tokens, headers: Headers, client: Endpoint, server: Endpoint) -> Caller | None:
    """The caller, or None for a stranger. Other origins are refused.

    Before the first token, other machines are refused too, and other users are strangers.
    """
    host = headers.get("host", "").lower()
    if _from_another_origin(headers, host):
        raise RefusalError(403, "a page from another origin may not use this server")
    known = tokens.by_hash()
    if known is None:
        # A page on a name that resolves to 127.0.0.1 has the same origin: its Host gives it away.
        proxied = any(name in headers for name in _PROXY_HEADERS)
        if proxied or not (is_loopback(client[0]) and is_loopback(_host_name(host))):
            raise RefusalError(
                403, "until `tallystick token create` is run, this server answers only on localhost"
            )
        return Caller(None) if is_own_user(client, server) else None
    scheme, _, secret = headers.get("authorization", "").partition(" ")
    token = known.get(token_hash(secret.strip())) if scheme.lower() == "bearer" else None
    if token is None:
        return None
    fleets = token["fleets"]
    return Caller(token["name"], token["role"], None if fleets is None else frozenset(fleets))


def _from_another_origin(headers: Headers, host: str) -> bool:
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    if origin is not None and origin.lower().partition("://")[2] != host:
        return True
    # Following a link to the console is fine.
    return site in ("cross-site", "same-site") and headers.get("sec-fetch-dest") != "document"


def _host_name(host: str) -> str:
    name, colon, port = host.rpartition(":")
    return (name if colon and port.isdigit() else host).removeprefix("[").removesuffix("]")


@lru_cache(maxsize=256)
def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return name == "localhost"


def _having(*roles: Role) -> Callable[[Request], Awaitable[Any]]:
    async def caller(request: Request) -> Caller:
        found: Caller | None = request.state.caller
        if found is None:
            raise RefusalError(
                401,
                "send a valid token as `Authorization: Bearer ...`, or set TALLYSTICK_TOKEN; "
                "the user who runs the server makes one with `tallystick token create`",
            )
        if found.role not in roles:
            raise RefusalError(
                403, f"this needs the role {' or '.join(roles)}; {found.name} has {found.role}"
            )
        return found

    return caller


Anyone = Annotated[Caller, Depends(_having(*_ACTS_AS))]
Reporter = Annotated[Caller, Depends(_having("agent", "supervisor", "admin"))]
Overseer = Annotated[Caller, Depends(_having("supervisor", "reviewer", "admin"))]
Reviewer = Annotated[Caller, Depends(_having("reviewer", "admin"))]
Admin = Annotated[Caller, Depends(_having("admin"))]
