"""What every kind of judge does, and the one form that its answer has."""

import re
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from tallystick.ledger.errors import InputError, TallystickError
from tallystick.ledger.json import parse_json

_MAX_REASON = 4000
_THOUGHTS = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)


class Cost(NamedTuple):
    """What one call cost, as an event states it."""

    usd: float | None = None
    pricing: Literal["estimated", "unknown"] | None = None


UNKNOWN_COST = Cost(pricing="unknown")


@dataclass(frozen=True, slots=True)
class Answer:
    """An opinion or, with no score, a failure to give one."""

    score: float | None
    reason: str | None
    cost: Cost


class JudgeError(TallystickError):
    """The judge would fail on every run, as with a wrong key."""


class JudgeUnavailableError(JudgeError):
    """The judge is busy or out of reach, and the call cost nothing."""

    def __init__(self, why: str, retry_after: float = 0) -> None:
        super().__init__(why)
        self.retry_after = retry_after


class Judge(Protocol):
    def question(self, fleet: str, run: str, material: dict[str, Any]) -> str:
        """What it is sent about a run. `material` is what an auditor would see."""

    def most_usd(self, question: str | None) -> float | None:
        """The most that asking this could cost, or with None any question. None if unknown."""

    def unanswered_cost(self) -> Cost:
        """What a call costs that never says, as when it times out."""

    async def ask(self, question: str) -> Answer:
        """One call, which the caller may cancel."""

    async def close(self) -> None: ...


def read_reply(text: str) -> dict[str, Any]:
    """The members of a reply that is one JSON object, or one number. Any other has none.

    JSON is never picked out of prose, which may be quoting the run.
    """
    text = _THOUGHTS.sub("", text).strip()
    fenced = _FENCED.fullmatch(text)
    try:
        reply = parse_json(fenced[1] if fenced else text)
    except InputError:
        return {}
    return reply if isinstance(reply, dict) else {"score": reply}


def number(value: object, most: float) -> float | None:
    """The value, if it is a number from 0 to `most`."""
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= most:
        return float(value)
    return None


def answer_in(text: str, cost: Cost) -> Answer:
    reply = read_reply(text)
    if (score := number(reply.get("score"), 1)) is None:
        return Answer(None, f"the reply has no score from 0 to 1: {text.strip()[:200]!r}", cost)
    reason = reply.get("reason")
    return Answer(score, reason[:_MAX_REASON] if isinstance(reason, str) else None, cost)
