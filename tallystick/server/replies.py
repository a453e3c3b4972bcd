"""Replies, and the status that each kind of error gets."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import BaseModel
from starlette.responses import Response, StreamingResponse

from tallystick.ledger.errors import (
    InputError,
    LedgerError,
    LedgerUnavailableError,
    TallystickError,
)

JSON = "application/json"
NDJSON = "application/x-ndjson"

_CHUNK_BYTES = 2**18
_MEANINGS = {
    400: "The request is malformed.",
    401: "The token is missing, wrong or revoked.",
    403: "The token's role or fleets do not allow it, or it comes from another origin.",
    404: "There is no such thing.",
    409: "It conflicts with what is recorded.",
    413: "The body is too large.",
    415: "The body has the wrong type or encoding.",
    422: "The input was refused.",
    429: "Too much is waiting. Send it again after `Retry-After` seconds.",
    503: "The ledger is out of reach. Send it again after `Retry-After` seconds.",
}


class Problem(BaseModel):
    error: str


PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": meaning} for status, meaning in _MEANINGS.items()
}


class RefusalError(TallystickError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status, self.message = status, message

    def __str__(self) -> str:
        return self.message


def no_such_fleet(fleet: str) -> RefusalError:
    """Unlike the command line's refusal it names no other fleet, which a token may not know of."""
    return RefusalError(404, f"the ledger has no fleet {fleet}")


def status_of(error: TallystickError) -> int:
    match error:
        case RefusalError():
            return error.status
        case LedgerUnavailableError():
            return 503
        case LedgerError():
            return 500
        case InputError():
            return 422
    return 400


def headers_for(status: int) -> dict[str, str]:
    if status == 401:
        return {"WWW-Authenticate": "Bearer"}
    return {"Retry-After": "1"} if status in (429, 503) else {}


def problem(error: TallystickError) -> Response:
    return reply({"error": str(error)}, status_of(error))


def reply(value: object, status: int = 200) -> Response:
    """A JSON reply.

    The standard library's JSON, because content can hold lone surrogates and huge integers.
    """
    return Response(json.dumps(value), status, headers_for(status), JSON)


def download(path: Path, name: str, media_type: str) -> Response:
    """The file loses its name at once, so that nothing stays behind however the reply ends."""
    headers = {
        "Content-Length": str(path.stat().st_size),
        "Content-Disposition": f'attachment; filename="{name}"',
    }
    file = path.open("rb")
    path.unlink()
    return StreamingResponse(_chunks(file), headers=headers, media_type=media_type)


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
