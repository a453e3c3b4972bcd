"""Puts one call to the gate, waits for its reviewer, and words the answer for the host."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from tallystick.hooks.link import Json
from tallystick.hooks.session import Session
from tallystick.streams.hook_ids import DENIED

_POLL_SECONDS = 0.5
_FINAL = ("halted", "over_budget", "beyond_tier")

ReadStatus = Callable[[], Json]


class Ruling(NamedTuple):
    decision: str
    """`ask` if no reviewer answered in time."""
    code: str
    reason: str
    args: Any
    """As a reviewer may have edited them."""
    note: str | None

    def with_run_note(self, note: object) -> "Ruling":
        return self._replace(
            note=f"{self.note or ''} A reviewer's note on this run: {note}".strip()
        )

    @property
    def ends_the_session(self) -> bool:
        return self.decision == "deny" and self.code in _FINAL

    @property
    def refusal(self) -> str:
        if self.decision == "ask":
            return (
                f"it waits for a person in Tallystick's inbox ({self.reason}). "
                f"Do not work around it. Try exactly the same call again later. {self.note or ''}"
            ).rstrip()
        advice = " No further call will run: stop now." if self.ends_the_session else ""
        return f"{self.reason}.{advice} {self.note or ''}".rstrip()


def ask(
    session: Session,
    read_status: ReadStatus,
    proposal: Json,
    wait_seconds: float,
    *,
    is_retry: bool,
) -> Ruling:
    """`proposal` has the fields of an `action.proposed`."""
    action, args = proposal["action"], proposal["args"]
    deadline = time.monotonic() + wait_seconds
    status: Json | None = read_status() if is_retry else {}
    note = None
    while status is not None:
        request = status.get("requests", {}).get(action, {})
        args = request["args"] if request.get("state") == "edited" else args
        note = status.get("notes", {}).get(action)
        decisions = session.submit([session.event("action.proposed", **proposal | {"args": args})])
        answer = next(decision for decision in decisions if decision["type"] == "gate.decided")
        if answer["decision"] != "ask":
            break
        status = _wait(read_status, action, answer["code"], deadline)
    note = note and f"The reviewer's note: {note}"
    return Ruling(answer["decision"], answer["code"], answer["reason"], args, note)


def _wait(read_status: ReadStatus, action: str, code: str, deadline: float) -> Json | None:
    """The run's status once it is worth proposing again, or None if time ran out."""
    while time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        status = read_status()
        state = status["requests"].get(action, {}).get("state")
        held = state is None and code == "paused" and status["state"] == "paused"
        if state != "waiting" and not held and code != "no_reviewer_minutes":
            return status
    return None


def reply(event: str, **fields: Any) -> Json:
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def deny(why: str) -> Json:
    reason = f"{DENIED}: {why}"
    return reply("PreToolUse", permissionDecision="deny", permissionDecisionReason=reason)
