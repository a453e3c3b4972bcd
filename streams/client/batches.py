"""Events as they travel to a server or to Kafka: encoded, in requests of a limited size."""

from collections.abc import Iterator, Mapping
from typing import AnyStr

from tallystick.ledger.errors import InputError
from tallystick.ledger.json import MAX_EVENT_BYTES, dump_event
from tallystick.streams.client.connection import RawEvent


def encode(event: RawEvent) -> bytes:
    if not isinstance(event, bytes):
        text = event if isinstance(event, str) else dump_event(event)
        event = text.encode("utf-8", "surrogatepass")
    if len(event) > MAX_EVENT_BYTES:
        raise InputError(f"the event is larger than {MAX_EVENT_BYTES >> 20} MiB")
    return event


def split(
    events: Mapping[int, AnyStr], most_events: int, most_bytes: int
) -> Iterator[dict[int, AnyStr]]:
    """The events, by their place in the batch, in parts. One that is too large goes alone."""
    part: dict[int, AnyStr] = {}
    size = 0
    for index, event in events.items():
        if part and (len(part) == most_events or size + len(event) > most_bytes):
            yield part
            part, size = {}, 0
        part[index] = event
        size += len(event)
    if part:
        yield part
