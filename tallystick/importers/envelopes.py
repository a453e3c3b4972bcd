"""Finds the chats in a JSON object, whatever its keys are called."""

import re
from collections.abc import Iterator
from typing import NamedTuple, TypeGuard

from tallystick.importers.fields import Json, label
from tallystick.importers.messages import SPEAKERS, is_message

_USUAL_KEYS = ("messages", "conversation", "history", "trajectory")
# What a chat is graded against, or primed with, is not what the agent did.
_NOT_THE_AGENTS = re.compile(
    "expect|reference|gold|truth|target|demo|example|shot|reject|judg|grade|reward|initial", re.I
)
_INHERITED = ("model", "model_name", "agent", "agent_name", "task_id", "task_name", "instance_id")
_ATTEMPTS = ("trial", "attempt", "epoch", "seed")


class Chat(NamedTuple):
    envelope: Json
    key: str
    """Of its messages, in the envelope."""
    marks: list[str]
    """What tells it from another attempt with the same messages."""


def find_chats(record: Json) -> Iterator[Chat]:
    """Its own chat or, if it has none, those one level down."""
    for key in _USUAL_KEYS:
        values = record.get(key)
        if isinstance(values, list) and any(isinstance(v, dict) and is_message(v) for v in values):
            yield Chat(record, key, [])
            return
    if own := _own_chats(record):
        yield from own
        return
    inherited = {key: record[key] for key in _INHERITED if key in record}
    for _, value in _members(record):
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                yield from _own_chats(inherited | item)
            elif _is_chat(item):
                yield Chat({**inherited, "messages": item}, "messages", [])


def _own_chats(envelope: Json) -> list[Chat]:
    """Its longest list of messages. An object of nothing but chats holds each under its name."""
    lists = {key: value for key, value in _members(envelope) if _is_chat(value)}
    if len(lists) == len(envelope) > 1:
        return [Chat({"id": key, "messages": chat}, "messages", []) for key, chat in lists.items()]
    marks = [f"{key}={value}" for key in _ATTEMPTS if (value := label(envelope, key))]
    return [Chat(envelope, max(lists, key=lambda key: len(lists[key])), marks)] if lists else []


def _members(holder: Json) -> Iterator[tuple[str, object]]:
    return ((key, value) for key, value in holder.items() if not _NOT_THE_AGENTS.search(key))


def _is_chat(value: object) -> TypeGuard[list[Json]]:
    """Whether it is a list of messages in which both the agent and someone else speak."""
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return False
    speakers = {SPEAKERS[item["role"].lower()] for item in value if is_message(item)}
    return "agent" in speakers and len(speakers) > 1
