"""What travels on the inbound topics and the answers topic.

An inbound record is either one plain event, or a request: several events of one fleet, or a
question, described by a header. A request's key is the key of its answer.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import orjson
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from tallystick.ledger.entry import Mode
from tallystick.ledger.errors import (
    InputError,
    LedgerError,
    PolicyError,
    TallystickError,
    UsageError,
)
from tallystick.ledger.events import DEFAULT_FLEET, Count, Name, Role
from tallystick.ledger.json import dump_json, parse_json
from tallystick.streams.client.connection import Receipt

REQUEST_HEADER = "tallystick-request"
ORIGIN_HEADER = "tallystick-origin"
PART_HEADER = "part"
MAX_REQUEST_EVENTS = 1000

_NAME = TypeAdapter[str](Name)
_ERRORS = {kind.__name__: kind for kind in (PolicyError, UsageError, InputError)}


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    fleet: Name
    sender: Annotated[str, Field(max_length=4096)] = "kafka"
    role: Role | None = None
    mode: Mode = "live"
    permitted: bool = True
    """False if the server that sent it keeps its caller out of this fleet."""
    policy: dict[str, Any] | None = None
    sizes: Annotated[list[Count], Field(max_length=MAX_REQUEST_EVENTS)] = []
    """The length of each event in the record's value. A newline follows each."""
    status: str | None = None
    """Asks for the status of this run."""
    seal: bool = False
    """Asks for seals of all the fleets that share this one's partition."""
    room: bool = False
    """Asks for the size of the largest event that the topics take."""

    def header(self) -> tuple[str, bytes]:
        return REQUEST_HEADER, dump_json(self.model_dump(exclude_defaults=True))

    @staticmethod
    def parse(header: bytes | None) -> "Request":
        try:
            return Request.model_validate(parse_json(header or b""))
        except (InputError, ValidationError):
            raise InputError(
                f"its {REQUEST_HEADER} header is not a request that this worker knows; "
                "if the client is newer, upgrade the workers"
            ) from None

    def events(self, value: bytes) -> list[bytes]:
        events, start = [], 0
        for size in self.sizes:
            events.append(value[start : start + size])
            start += size + 1
        return events


def join_events(events: Sequence[bytes]) -> bytes:
    return b"\n".join([*events, b""])


def in_parts(value: bytes, most_bytes: int) -> Iterator[tuple[bytes, list[tuple[str, bytes]]]]:
    """The value in pieces, each with a header such as `part: 1/3` unless it is the only one."""
    starts = range(0, len(value) or 1, most_bytes)
    for number, start in enumerate(starts, 1):
        header = (PART_HEADER, f"{number}/{len(starts)}".encode())
        yield value[start : start + most_bytes], [header] if len(starts) > 1 else []


def is_last_part(headers: Sequence[tuple[str, bytes]]) -> bool:
    number, _, count = dict(headers).get(PART_HEADER, b"1/1").partition(b"/")
    return number == count


def envelope(event: bytes) -> tuple[str, object]:
    """The fleet and type that an event names. The write path judges whether it is valid.

    What names no valid fleet goes to the default fleet's worker, to be refused there.
    """
    try:
        fields = orjson.loads(event)
    except ValueError:
        try:
            fields = parse_json(event)  # It also reads lone surrogates and a byte order mark.
        except InputError:
            return DEFAULT_FLEET, None
    if not isinstance(fields, dict):
        return DEFAULT_FLEET, None
    return fleet_name(fields.get("fleet", DEFAULT_FLEET)) or DEFAULT_FLEET, fields.get("type")


def fleet_name(value: object) -> str | None:
    try:
        return _NAME.validate_python(value)
    except ValidationError:
        return None


def receipt_fields(receipt: Receipt) -> dict[str, Any]:
    fields = {name: getattr(receipt, name) for name in Receipt.__slots__}
    return {name: value for name, value in fields.items() if value is not None}


def read_receipt(fields: dict[str, Any]) -> Receipt:
    """A newer worker may say more."""
    return Receipt(**{name: fields[name] for name in Receipt.__slots__ if name in fields})


def encode_result(result: object) -> bytes:
    return dump_json({"result": result})


def encode_error(error: TallystickError) -> bytes:
    return dump_json({"error": str(error), "kind": type(error).__name__})


def decode_answer(answer: bytes) -> Any:
    fields = json.loads(answer)
    if "error" in fields:
        raise _ERRORS.get(fields["kind"], LedgerError)(fields["error"])
    return fields["result"]
