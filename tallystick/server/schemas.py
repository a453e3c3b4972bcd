"""The shapes of requests and replies, as OpenAPI publishes them."""

from typing import Annotated, Any, Literal, TypeVar

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tallystick.ledger.decisions import Band, decision_schema
from tallystick.ledger.entry import Mode
from tallystick.ledger.events import EVENT_MODELS, Name, Role, event_schema
from tallystick.ledger.json import parse_json
from tallystick.ledger.runs import REVIEWS
from tallystick.server.replies import JSON, RefusalError

SMALL_BODY_BYTES = 2**20
REVIEW_TYPES = [kind for kind in EVENT_MODELS if kind in REVIEWS]

NameQuery = Annotated[str, Query(min_length=1, max_length=512)]
OptionalName = Annotated[str | None, Query(min_length=1, max_length=512)]
Seq = Annotated[int, Query(ge=0, le=2**53)]
OptionalSeq = Annotated[int | None, Query(ge=0, le=2**53)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


B = TypeVar("B", bound=Body)


class Batch(Body):
    events: list[Any] = Field(
        description="Each event as JSON text, which keeps every digit and every fault as sent.",
        json_schema_extra={"items": {"type": "string"}},
    )
    policy: dict[str, Any] | None = Field(None, description="A policy's tables, recorded first.")
    sender: Name | None = Field(None, description="Used only while the server has no tokens.")
    role: Role | None = Field(None, description="A lesser role than the token's.")
    mode: Mode = "live"
    fleets: list[Name] | None = Field(None, description="Refuse the events of other fleets.")


class NewToken(Body):
    name: Name
    role: Role
    fleets: list[Name] | None = Field(None, min_length=1, description="By default, all.")


class Sql(Body):
    query: str = Field(examples=["SELECT run, risk FROM runs ORDER BY risk DESC LIMIT 10"])
    format: Literal["json", "csv", "parquet"] = Field(
        "json", description="`csv` and `parquet` give the whole result, as a file."
    )


class Identity(BaseModel):
    name: str | None = Field(description="Null while the server has no tokens.")
    role: Role
    fleets: list[str] | None = Field(description="Null is all.")


class Token(Identity):
    created_at: str


class Secret(BaseModel):
    token: str = Field(description="Shown this once.")


class Health(BaseModel):
    status: Literal["ok", "degraded"]
    damaged_fleets: int = 0


class Status(BaseModel):
    fleet: str
    run: str
    band: Band
    state: Literal["running", "paused", "halted", "finished"]
    escalated: bool
    speed: float
    tier: int | None
    enforced: bool
    directives: list[dict[str, Any]] = Field(description="The open ones, oldest first.")
    requests: dict[str, dict[str, Any]] = Field(
        description="By action: its `state` (waiting, approved or edited) and any edited `args`."
    )
    notes: dict[str, Any] = Field(description="By action, the notes on the last few reviews.")
    run_notes: list[dict[str, Any]] = Field(
        description="The `seq` and `note` of the last few pauses, resumes and halts that had one."
    )


class TreeHead(BaseModel):
    fleet: str
    size: int
    root: str = Field(description="Base64.")


class Log(BaseModel):
    ledger_id: str
    verifier_key: str
    fleets: list[str] | None = Field(description="The fleets that the token may read; null is all.")
    heads: list[TreeHead]


class StoredRecord(BaseModel):
    """Bytes are in base64, exactly as stored."""

    seq: int
    leaf: str
    body: str
    content: str | None


class Table(BaseModel):
    columns: list[str]
    rows: list[list[Any]]
    truncated: bool


def parse_body(model: type[B], body: bytes) -> B:
    try:
        return model.model_validate(parse_json(body))
    except ValidationError as error:
        raise RefusalError(422, describe_faults(error.errors())) from None


def describe_faults(faults: Any) -> str:
    return "; ".join(
        f"{'.'.join(map(str, fault['loc'])) or 'the body'}: {fault['msg']}" for fault in faults[:3]
    )


def takes(schemas: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Describes a body that its route reads for itself, by media type."""
    content = {media: {"schema": schema} for media, schema in schemas.items()}
    return {"requestBody": {"required": True, "content": content}}


def takes_json(model: type[Body]) -> dict[str, Any]:
    return takes({JSON: model.model_json_schema()})


def component(name: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{name}"}


def ledger_components() -> dict[str, Any]:
    """Events and decisions, from the schemas that `tallystick schema` prints."""
    events, decisions = event_schema()["$defs"], decision_schema()["$defs"]
    envelope = {
        "fleet": {"type": "string"},
        "seq": {"type": "integer"},
        "cause": {"type": "string"},
    }
    for schema in decisions.values():
        schema["properties"] |= envelope
    reviews = [events[EVENT_MODELS[kind].__name__] for kind in REVIEW_TYPES]
    return {
        **events,
        **decisions,
        "Event": {"oneOf": [*map(component, events)]},
        "Decision": {"anyOf": [*map(component, decisions)]},
        "Review": {
            "oneOf": [
                schema
                | {"required": [n for n in schema["required"] if n not in ("id", "reviewer")]}
                for schema in reviews
            ]
        },
    }
