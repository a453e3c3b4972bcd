"""What the hook has recorded of a session, so that the session's log adds only the rest."""

from collections import defaultdict

from tallystick.importers.notes import ImportNotes
from tallystick.importers.tools import Call, Result
from tallystick.streams import hook_ids

_LONGEST_PREAMBLE = 300


class Hooked:
    """Of one log: a session's own, or that of its `subagent`."""

    def __init__(
        self, notes: ImportNotes, fleet: str, session: str, subagent: str | None = None
    ) -> None:
        self._notes, self._fleet, self._session, self.subagent = notes, fleet, session, subagent
        start = notes.find(fleet, hook_ids.session_event_id(session))
        self.run = start.run if start else None
        """Where the hook reported, subagents included. None if it has not marked the session."""
        self._keys: defaultdict[str, list[str]] = defaultdict(list)
        self._bare_keys: set[str] | None = None

    def covers(self, call: Call, key: str, result: Result | None) -> bool:
        """Whether the hook has this call's result, or kept the call from running."""
        if call.id is None:
            return False
        is_numbered, nth = hook_ids.is_numbered(call.id), 1
        if is_numbered:
            if key not in (keys := self._keys[call.id]):
                keys.append(key)
            nth = keys.index(key) + 1
            if nth == 1 and f"call:{call.id}" in self._owned_bare_keys():
                return True
        if self.run is None:
            return False
        if result and hook_ids.DENIED in (result.output or "")[:_LONGEST_PREAMBLE]:
            return True
        own = hook_ids.call_key(self._session, self.subagent, call.id, nth)
        return self._notes.find(self._fleet, hook_ids.result_event_id(own)) is not None

    def _owned_bare_keys(self) -> set[str]:
        """The first release's hook keyed a call by its id alone. The last run to use one has it."""
        if self._bare_keys is None:
            start = None if self.run else self._notes.find(self._fleet, f"hook:{self._session}")
            entries = self._notes.entries(self._fleet, start.seq, b'"call:') if start else ()
            owners = {entry.data.get("key", ""): entry.run for entry in entries}
            self._bare_keys = {key for key, run in owners.items() if run == self._session}
        return self._bare_keys
