"""What the line-by-line logs of coding agents share: a session, and a printed copy of one."""

from tallystick.importers.fields import Json
from tallystick.importers.messages import Speaker
from tallystick.importers.run import Log, ProvisionalEnd, Run
from tallystick.importers.tools import Call, Result
from tallystick.importers.usage import Usage

_MOST_PROMPTS_BEFORE_A_REPLY = 200


class Session:
    """A run that starts at its first reply, which names the model, and knows how it has ended."""

    def __init__(
        self, log: Log, id: str, agent: str, at: int | None, parent: str | None = None
    ) -> None:
        self.run = Run(log, id, streamed=True)
        self.run.advance(at)
        self._agent, self._parent = agent, parent
        self._prompts: list[tuple[int | None, Speaker, str, str]] | None = []
        """Those that wait for the run to start. None once it has."""
        self._last: ProvisionalEnd | None = None

    def prompt(self, speaker: Speaker, text: str, place: str, at: int | None) -> None:
        if self._prompts is None or len(self._prompts) > _MOST_PROMPTS_BEFORE_A_REPLY:
            self.at(at).say(speaker, text, place)
        else:
            self._prompts.append((at, speaker, text, place))
        self._last = self._last or ProvisionalEnd("failed", at, place)

    def at(self, at: int | None, model: str | None = None) -> Run:
        """The run, started and moved on to this time and model."""
        run = self.run
        run.model = model or run.model
        prompts, self._prompts = self._prompts, None
        if prompts is not None:
            asked = (text for _, speaker, text, _ in prompts if speaker == "user" and text)
            run.start(self._agent, next(asked, None), prompts=asked, parent=self._parent)
            for said_at, speaker, text, place in prompts:
                run.advance(said_at)
                run.say(speaker, text, place)
        run.advance(at)
        return run

    def last_word(self, answer: str | None, place: str) -> None:
        """The agent has answered or, with no `answer`, is in the middle of its work or failed."""
        answer = (answer or "").strip() or None
        self._last = ProvisionalEnd("delivered" if answer else "failed", self.run.at, place, answer)

    def finish(self, *, failed: bool | None = None) -> None:
        """The log shows the end. Unless it says whether that was a failure, the last word does."""
        last, self._last = self._last, None
        answer = last.summary if last else None
        failed = answer is None if failed is None else failed
        self.at(None).finish("failed" if failed else "delivered", None if failed else answer)

    def end(self) -> None:
        """The log has no more. A subagent's run is never finished: its parent delivers."""
        if self._prompts != []:
            self.at(None).leave_open(None if self._parent else self._last)


class Printout:
    """Counts what a host printed of a session, unless the host's own log of it is imported.

    The two have no ids in common, so the printout's keys are noted, for `replace_printout`.
    """

    def __init__(self, run: Run) -> None:
        self._run, self._keys = run, dict[str, str | None]()
        """Not yet noted: with its tool for a tool call, and with None for usage."""
        notes, fleet = run.log.notes, run.log.fleet
        with notes.transaction():
            # A run that is recorded with no note came from a hook, or from the host's own log.
            note = _printout_note(run) or {"replaced": notes.is_recorded(fleet, run.id)}
            notes.put(fleet, f"printout:{run.id}", note)
        self.is_replaced = bool(note["replaced"])

    def did(self, call: Call, result: Result | None, key: str) -> None:
        """With no `result`, the call has only started."""
        self._keys[key] = call.tool
        self._run.did(call, result, key)

    def spend(
        self, usage: Usage, key: str, *, model: str | None = None, cost_elsewhere: bool = False
    ) -> None:
        self._keys[key] = None
        self._run.spend(usage, key, model=model, cost_elsewhere=cost_elsewhere)

    def save(self) -> None:
        """Call this whenever the log pauses."""
        run, keys, self._keys = self._run, self._keys, {}
        if not keys:
            return
        with run.log.notes.transaction():
            note = _printout_note(run)
            note["keys"] = note.get("keys", {}) | keys
            run.log.notes.put(run.log.fleet, f"printout:{run.id}", note)
        if note.get("replaced"):
            self.is_replaced = True
            replace_printout(run)


def replace_printout(run: Run) -> None:
    """This run comes from the host's own log. Withdraw whatever a printout of it counted."""
    with run.log.notes.transaction():
        note: Json = _printout_note(run) | {"replaced": True}
        run.log.notes.put(run.log.fleet, f"printout:{run.id}", note)
    for key, tool in note.get("keys", {}).items():
        if tool:
            run.void_call(key, tool)
        else:
            run.void(key)


def _printout_note(run: Run) -> Json:
    return run.log.notes.get(run.log.fleet, f"printout:{run.id}") or {}
