"""Tells the owner when a run waits for a person, and keeps the time limit on that wait."""

import shlex
import time

from tallystick.supervisor.recorder import Json, Recorder

_FOR_EVER = "\n  It waits until someone answers. Where nobody can, set [supervisor] wait_minutes."


class ReviewWait:
    """A run's wait for a person."""

    def __init__(self, recorder: Recorder, limit_minutes: float | None) -> None:
        self._recorder, self._limit_minutes = recorder, limit_minutes
        self._subject: str | None = None
        self._since = 0.0

    def update(self, status: Json, delivery_answer: Json | None) -> None:
        advice = _advice(shlex.quote(self._recorder.run), status, delivery_answer)
        # Asked again about the same delivery, the gate words its reason anew.
        subject = advice and advice.partition(" (")[0]
        if advice and subject != self._subject:
            self._since = time.monotonic()
            self._recorder.say(advice + _FOR_EVER * (self._limit_minutes is None))
        self._subject = subject

    @property
    def overdue(self) -> bool:
        if self._subject is None or self._limit_minutes is None:
            return False
        return time.monotonic() - self._since >= self._limit_minutes * 60


def _advice(run: str, status: Json, delivery_answer: Json | None) -> str | None:
    if status["state"] == "paused":
        return (
            f"waiting for a person: see `tallystick inbox`, then `tallystick resume {run}` "
            f"or `tallystick halt {run}`"
        )
    if delivery_answer:
        why = delivery_answer["reason"]
        return f"delivery is waiting for a person ({why}): see `tallystick inbox`"
    waiting = [name for name, r in status["requests"].items() if r["state"] == "waiting"]
    if waiting:
        return f"the job's action {waiting[0]} is waiting for a person: see `tallystick inbox`"
    return None
